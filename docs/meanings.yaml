# The words of config.md and commands.md that the source lacks. Run `python docs/generate.py` after a change.

commands: |
  `robotrl COMMAND --help` prints the same as this page. [The Python API](api.md) has each command's function, its JSON output and the exit codes.

intro: |
  A config is a YAML file with the sections [robot](#robot), [task](#task), [policy](#policy), [limits](#limits), [search](#search),
  [simulation](#simulation) and [hardware](#hardware). [Write a config](configuring.md) shows how to make, check and override one.
  Units are SI unless a key's name ends in another. A key with an empty default is unset, or has its defaults in a nested table.

sections:
  robot: |
    The robot and its servos. Give one of `model`, `urdf` and `mjcf`. A grid, a game or a Gymnasium task has no robot.
    The keys of `servos`, `home`, `masses_kg` and `linkages`, and the items of `passive`, are names or quoted shell-style patterns such as
    `"*_knee"`. Each must match something, and the last entry that matches applies.
  task: What a trial is scored on. The named task's own keys go beside `name`. [Tasks](tasks.md) explains the scores.
  policy: The controller whose parameters are learnt. The named policy's own keys go beside `name`. `robotrl check` lists its parameters.
  limits: |
    The safety limits. Those that come from the servo's data sheet can be tightened but not loosened.
    [Safety](safety.md#limits) says how soon each trips, and what it ends.
  search: |
    The learning algorithm. The named searcher's own keys go beside `method`. [Choose a searcher](searchers.md) compares them.
  simulation: |
    The simulated world, and [how the simulated robot differs from its model](sim-to-real-methods.md#how-the-simulated-robot-differs).
    Those differences change only the physics: limits and policies never see them.
  hardware: |
    The real robot's wiring and sensors. Simulation reads it too, and [trains for its bus's rate and its sensors](buses.md#slow-buses).
    `robotrl check FILE --hardware` checks it with no port. [Sensors](sensors.md) shows how to set up each sensor.

shared:
  task: "Every task takes `reward`, and every task with a robot takes `objects`:"
  policy: "Every policy also takes:"

parts:
  task:
    walk: Walk straight and fast. The score is m/s along the starting heading, reduced for [veering](gaits.md#veering). It needs the location or a tape measure, and the heading to see veering.
    drive: "[Follow a changing velocity command](drivable-gait.md#the-search). The score is the commanded speed minus the tracking error, in m/s. It needs the location and the heading."
    rated: The score is the operator's rating, from 0 to 10. It needs the `rating` sensor, and so a real robot.
    ball-in-cup: "[Swing a ball into a cup](ball-in-cup.md#the-score), for 0 to 2 points. It needs the ball's position, or a typed miss or rating."
    swing-up: "[Swing a hanging link up and balance it](pilco.md#the-task). The score is closeness to the top, from 0 to 1. It needs the joint angles."
    reach: "[Bring an arm's tip to a point](own-robot.md#an-arm). The score is closeness, from 0 to 1. It needs the joint angles."
    insert: "[Put an arm's tip into a socket](vision.md#the-task-insert), which `objects` has by default. The score is closeness, from 0 to 1. It needs the joint angles and the socket's position."
    room: Bring [objects](tasks.md#objects) into a goal state. Each second until then costs a point. It needs the joint angles and the state of the objects that move.
    practise: "[End a skill in the middle of its termination set](skills.md#improve-a-skill). The score is closeness, from 0 to 1. `robotrl practise` fills in its keys."
    turn: Turn on the spot. The score is rad/s, minus the drift in limb lengths per second, which can at most cancel it. It needs the heading, and the location to see drift.
    navigate: "[Reach a pose on the floor](values.md#skills). Arriving earns 1, each metre gained 0.1, and each second costs 0.02. It needs the location and the heading."
    grid: A [grid world](values.md#grids), with no robot. The score is the sum of the rewards.
    pacman: One game of [Pacman](games.md#pacman). The score is its points.
    backgammon: One game of [backgammon](games.md#backgammon) against a fixed opponent. A win scores 1.
    gymnasium: Any [Gymnasium environment](gymnasium.md#an-environment-as-a-task). The score is the sum of the rewards.
  policy:
    half-ellipse: Kohl and Stone's open-loop trot, for any even number of legs from four. Its parameters are the lift and the x and y offsets of the front and rear feet, the stride, a skew, two body heights, the period and the duty factor, and for turning a spin.
    drivable: "[A trot and a crawl that follow a velocity command](drivable-gait.md)."
    periodic: A sine wave for each joint, with its own centre, amplitude and phase lag, and one shared period.
    point-to-point: One minimum-jerk move from the working pose. Its parameters are the duration and each joint's final angle.
    linear: Linear feedback. The command is the working pose + bias + gains · readings.
    squashed-linear: Linear feedback that is [squashed into the limits](pilco.md#controllers).
    rbf: A radial basis function network that is [squashed into the limits](pilco.md#controllers).
    values: "[The greedy choice among discrete actions](values.md#the-values-policy), from a table or linear features."
    action-features: "[A linear action-value function](games.md#q-learning-on-features) for Pacman."
    imagination: "[An imagination-augmented agent](games.md#an-agent-that-imagines). `hidden` and `convolutions` are its model-free path."
    afterstates: "[An afterstate value network](games.md#backgammon) for backgammon."
    visuomotor: "[A network from a camera image and the joint angles](vision.md#the-policy-visuomotor) to joint speeds."
    dmp: A discrete [dynamic movement primitive](ball-in-cup.md#demonstrations). It plays the demonstration once, and holds its goal. Its parameters are the duration, and each joint's goal and weights.
    skill: "[One demonstrated skill](skills.md#improve-a-skill), played after those that lead to it."
    rhythmic-dmp: A rhythmic [dynamic movement primitive](ball-in-cup.md#demonstrations). It repeats the demonstration's cycle. Its parameters are the period, and each joint's centre and weights.
    network: "[A neural network](neural.md#policies) from the observation to the action."
    q-network: "[A Q-network](neural.md#policies) over a few discrete moves, for a robot or another continuous action space."
    corrected: A drivable gait with [a learnt residual on its parameters](neural.md#correcting-a-drivable-gait).
    onnx: "[A network that was trained elsewhere](gymnasium.md#a-network-from-elsewhere), for the task `drive`. It sets `search.method` to `none`."
  search:
    random: The baseline. It samples around the start, and measures the best samples again.
    hill-climb: It samples near the best policy so far, and moves to a sample that wins twice.
    finite-difference: Gradient ascent, with a least-squares gradient from pairs of opposite perturbations.
    kohl-stone: Kohl and Stone's policy gradient, from perturbations of −ε, 0 and +ε.
    cma-es: CMA-ES, from the `cmaes` library, for up to 600 parameters. It recommends the mean of its distribution.
    drive-search: "[The staged search for a drivable gait](drivable-gait.md#the-search). It runs only in simulation."
    bayes: Bayesian optimisation in a trust region, with Gaussian processes for the score and for nearness to a safety limit. It recommends only a policy that it has tried.
    transfer: "[Sim-to-real adaptation](sim-to-real-methods.md#how-transfer-works). `robotrl transfer` selects it."
    power: PoWER, the return-weighted mean of the best recent episodes. Rewards must never be negative.
    pi2: PI², which weights episodes by a softmax of the cost-to-go at each step.
    ball-model: "[Model-based planning for ball in cup](ball-in-cup.md#the-search). Its keys apply when it has to fall back on `power`."
    reinforce: REINFORCE with a baseline.
    natural-actor-critic: The natural policy gradient, which is REINFORCE's gradient in the Fisher metric.
    pilco: "[PILCO](pilco.md): model-based policy search with Gaussian-process dynamics."
    q-learning: "[Tabular Q-learning](values.md#learners). It sweeps over all recorded transitions until the table converges."
    sarsa: "[True online Sarsa(λ)](values.md#learners), over the last trial and then some earlier stretches."
    lspi: "[Least-squares policy iteration](values.md#learners), with LSTD(λ)."
    fitted-q: "[Fitted Q-iteration](values.md#learners) on linear features."
    approximate-q: "[Q-learning on features of state and action](games.md#q-learning-on-features), for Pacman."
    i2a: "[PPO on an imagination-augmented agent](games.md#an-agent-that-imagines)."
    td-lambda: "[TD(λ) by self-play](games.md#backgammon), for backgammon."
    guided: "[Guided policy search](vision.md#the-searcher-guided)."
    dqn: "[Deep Q-learning](neural.md#dqn)."
    ppo: "[Proximal policy optimisation](neural.md#ppo)."
    none: No search. The policy is only measured.
  hardware:
    tape: After each trial, [you type the distance](sensors.md#tape-rating-miss) that the robot moved forward.
    rating: After each trial, [you type a rating](sensors.md#tape-rating-miss) from 0 to 10.
    lines: "[Any board that prints its readings as lines of text](sensors.md#lines) on a serial port of its own."
    encoder: A wheel encoder on [the Arduino bridge](sensors.md#encoder-analogue).
    analogue: An analogue input of [the Arduino bridge](sensors.md#encoder-analogue).
    imu: "[The IMU of the servos' own board](sensors.md#imu)."
    markers: "[A webcam and printed ArUco markers](sensors.md#markers), for the location and the heading."
    colour: "[A webcam that finds a ball by its colour](sensors.md#colour)."
    webcam: "[Images for a policy](sensors.md#webcam-serial-camera), from a webcam."
    serial-camera: "[Images for a policy](sensors.md#webcam-serial-camera), from a board on a serial port."
    placing: "[You put the objects where you are told](sensors.md#placing), in place of a sensor for their positions."
    miss: After each trial, [you type](sensors.md#tape-rating-miss) whether the ball stayed in the cup, or by how much it missed.

# A heading for each model that is the value of a key.
nested:
  LinkageSection: Linkage
  ServoSection: Servo
  ServoFigures: Servo parameters
  Camera: Camera
  ObjectSection: Object
  Region: Ellipsoid
  Cell: Grid cell
  Points: Pacman points
  Convolution: Convolution
  SimulatedJoint: Simulated joint
  SimulatedLink: Simulated link
  SimulatedCamera: Simulated camera
  Terrain: Terrain
  Pushes: Pushes
  Spreads: Randomisation ranges
  PortSection: Port
  SensorEntry: Sensor entry
  Battery: Battery

# By model, and inherited. A pair is [default, meaning], for a key whose default is worked out at load time.
keys:
  Config:
    version: the config format
    imports: [the config's folder, "where [your own classes](extending.md) are imported from"]
  RobotSection:
    model: the name of a [shipped robot](robots.md#shipped-robots)
    urdf: "[your own robot's](own-robot.md) URDF or xacro file"
    mjcf: "[your own robot's](own-robot.md) MJCF file"
    xacro_args: values for a xacro's `$(arg …)`
    forward: ["[guessed](model-files.md#legs-and-stance)", "the file's axis that points forward, such as `-y`"]
    up: ["[guessed](model-files.md#legs-and-stance)", "the file's axis that points up, such as `z`"]
    home: [guessed, "the working pose: servo angles such as `{\"*_knee\": -1.2}`, or an MJCF keyframe's name. The feet must be level"]
    masses_kg: [the file's, "link masses, such as `{trunk: 0.6}`"]
    passive: the joints that have no motor
    linkages: the joints that are [driven through a linkage](model-files.md#linkages) which the file does not draw
    servo: [the robot's own, "every joint's servo: [a catalogue name, a seller's listing or a mapping](own-robot.md#choose-the-servos)"]
    servos: "other servos for some joints, such as `{\"*_knee\": xm430}`"
    base: [the shipped robot's or guessed, "`fixed` [bolts the root link down](own-robot.md#an-arm)"]
    control_hz: the control rate. If you leave it out, a [slow bus](buses.md#slow-buses) lowers it
    camera: a [camera](vision.md#the-camera) whose images a policy may read
  LinkageSection:
    ratio: servo angle per unit of joint motion
    offset_rad: the servo's angle when the joint is at zero
    angles_rad: measured pairs of `[joint angle, servo angle]`, in place of `ratio` and `offset_rad`
    coupling: how much of the parent joint's angle is added to the servo's
  ServoSection:
    name: a servo from [the catalogue](robots.md#servos)
    kg_cm: a hobby servo's stall torque, from its listing. Give it with `s_per_60` and `volts`
    s_per_60: its time to turn 60°
    volts: the voltage at which those two are listed
  ServoFigures:
    stall_torque_nm: the stall torque at the output shaft and the nominal voltage
    free_speed_rad_s: the no-load speed
    armature_kg_m2: the rotor's inertia, reflected to the output shaft
    coulomb_nm: Coulomb friction
    viscous_nm_s: viscous friction
    gain_per_rad: the proportional gain, as duty cycle per radian of error
    backlash_rad: the whole gap, flank to flank
    acceleration_rad_s2: the acceleration at which the firmware ramps toward a goal, or 0 for no ramp
    gear_friction: "[the gearbox's friction](servo-model.md) per N·m of load"
    motor_friction: friction per N·m of motor torque. `robotrl identify` prints this and the keys below after [a bench fit](sim-to-real.md#from-a-bench)
    load_friction: friction per N·m of load
    stiction_nm: extra friction at rest
    stiction_rad_s: the speed over which stiction fades
    motor_stiction: stiction per N·m of motor torque
    load_stiction: stiction per N·m of load
    droop: at full duty, the motor's torque is divided by 1 + this
  Camera:
    at_m: its position in the base's frame, with all joints at zero
    look_at_m: the point in the middle of the image, in the same frame
    fov_deg: the field of view across the square image
    pixels: the image's width and height
    link: [the base, the link that carries it]

  Part:
    name: one of those below, or [`module:Class`](extending.md)
  RewardOptions:
    reward: weights of the task's features, which [replace its reward and score](values.md#rewards-from-demonstrations)
  TaskOptions:
    duration_s: the length of a trial
    objects: up to eight [objects](tasks.md#objects) in the scene
  ObjectSection:
    kind: "[what it is](tasks.md#objects)"
    at_m: the middle of its underside, as x and y, or x, y and z
    yaw_deg: its rotation about z
    spread_m: each trial draws its position within ± this
    spread_deg: each trial draws its yaw within ± this
    size_m: [the kind's own, "its size along x, y and z"]
    colour: [the kind's own, "red, green and blue"]
    stands_on: an earlier object, in whose frame it is placed
    unlocked_by: buttons and levers that must all be on, or else its joint is braked where it is
  GaitOptions:  # the tasks' and the policies' models of this name
    endurance_s: allow the current that the servos can [bear for this long from cold](gaits.md#heat). Unset, they stay within their continuous rating
    slowness: [chosen for the servos' heat, "how many times slower than the robot's natural pace [the initial motion](gaits.md#the-start) is"]
  WalkOptions:
    direction: which way to walk
  TurnOptions:
    direction: which way to turn
  DriveOptions:
    objective: "`energy` scores metres per joule in place of speed"
    hold_s: the mean time between changes of command
    envelope: [the gait's own, "the top speeds that commands are drawn within: forward, backward and sideways in m/s, and turning in rad/s"]
    clock_hz: the frequency of the clock signal that [a network observes](gymnasium.md#learning-to-be-driven)
  SwingUpOptions:
    width_m: [half the link's length, the width of the saturating cost]
    within_m: [a fifth of the link's length, how near the top the tip must stay to succeed]
  ReachOptions:
    target_m: [the tip with every joint raised by 0.4 rad, "the point to reach, in the base's frame"]
    within_m: [a twentieth of the arm's length, how near the target the tip must stay to succeed]
  InsertOptions:
    within_m: how near the middle of the socket's floor the tip must stay to succeed
  RoomOptions:
    goal: "[conditions](skills.md#plan) such as `drawer=open, button=off`"
  PractiseOptions:
    frame: the object in whose frame the set is given
    termination: the skill's termination set
  Region:
    variables: the [variables](skill-methods.md#abstractions) that it is defined over
    centre: one value for each variable
    radius: one value for each variable
  NavigateOptions:
    goal_m: the goal's position, ahead and to the left of the start
    goal_heading_deg: the goal's heading, anticlockwise from the start's
    within_m: the position tolerance for arriving
    within_deg: the heading tolerance for arriving
  ExternalOptions:
    steps: the most steps in an episode
  GridOptions:
    map: "quoted rows of up to 100 cells: `#` wall, `.` floor, `S` start, or a mark from `cells`. With no `S`, it starts anywhere"
    cells: what each one-letter mark in the map means
    slip: the probability that a move goes astray
    slips: "`any` lets it go backward too"
  Cell:
    name: its name in reports and in `task.reward`
    reward: what a step out of this cell earns
  PacmanOptions:
    maps: "quoted rows: `#` wall, `.` dot, space for bare floor, `P` Pacman, `G` ghost. At most 50 by 50 cells and 8 ghosts, with all of the floor connected"
    map: [the first, the map to play]
    chase: the probability that a ghost takes the shortest way to Pacman, and not a random one
    scatter: Pacman starts anywhere, and each ghost at least three moves away
    points: the rewards
  Points:
    dot: for eating a dot
    step: for every move
    caught: for meeting a ghost
    cleared: for eating the last dot
  GymOptions:
    id: the environment's ID, such as `CartPole-v1`
    arguments: keyword arguments for `gymnasium.make`
    steps: [the environment's own or 200, the most steps in an episode]

  PolicySection:
    name: [the searcher's own kind, "one of those below, or [`module:Class`](extending.md). If the searcher has no kind of its own, it is `periodic` for a robot that takes position commands, and otherwise `squashed-linear`"]
  PolicyOptions:
    start: initial values of its parameters
    bounds: "`[low, high]` search ranges of its parameters"
  HalfEllipseOptions:
    travel: [the task's direction, which way the initial gait goes. `left` and `right` turn on the spot]
  DrivableOptions:
    reads: the [readings that it may use](drivable-gait.md#what-it-reads), if the robot has them
    stance: [chosen for the servos' heat, "`wide` is low and steady. `tall`, for weak servos, stands on straighter legs and lifts one at a time"]
  LinearOptions:
    inputs: the readings that it feeds back
    max_gain: the bound on each gain. A gain of 1 turns a typical reading into a typical command
  FeedbackOptions:
    inputs: ["`position`, `velocity`, and `tilt` if it is measured", "the readings that it feeds back. `phase` is a clock's. A gait under `pilco` gets `position` and `phase`"]
    hold_s: [one control period or 0.1 s under position commands, the time between decisions]
    ranges: [the limits, "each joint's `[low, high]` range of commands"]
    cycle_s: the period of the `phase` clock
  RbfOptions:
    bases: the number of radial basis functions
  ValueOptions:
    features: ["`table` for `q-learning` or a discrete state, else `fourier`", the function approximator]
    bins: ["the most, up to 6, that keep to 5,000 cells", "a table's bins, for every signal or by signal"]
    order: ["the highest, up to 5, that keeps to 200 features", the order of the Fourier or polynomial basis]
    coupling: the most signals in one feature
    levels: the number of discrete positions of each joint
    move_s: ["from the servos' speed and `slowness`; 0.5 for skills", how long an action lasts]
    ranges: [the limits, "each joint's `[low, high]` span of levels"]
    skills: "[files of skills](values.md#skills) to use as the actions"
    subgoals: the number of [subgoal options](values.md#options) to add
    explored_in: a run whose transitions give the graph in which subgoals are found
  NetworkOptions:
    hidden: the sizes of the dense layers. `[]` is a linear policy
    convolutions: the convolutional layers, for an image
    activation: the hidden layers' activation function
  Convolution:
    filters: the number of output channels
    size: the kernel's width and height
    stride: its step, in pixels
  ImaginationOptions:
    model: "`copy` predicts that nothing changes and nothing is earned. `none` leaves only the model-free path"
    model_hidden: the filters in each layer of the environment model. `[4]` makes a poor one
    depth: the number of imagined steps
    code: the size of an imagined trajectory's encoding
  AfterstateOptions:
    hidden: the sizes of the dense layers
    activation: their activation function
  VisuomotorOptions:
    image: "`false` shows the same network a blank image, as a control"
    decide_hz: decisions per second
    speed_rad_s: the highest speed that it asks of a joint
  PrimitiveOptions:
    demonstration: a [CSV file](formats.md#demonstrations) of joint angles
    weights: the number of basis functions for each joint
    reach_rad: the most that one weight may shift its joint
    slow_down: stretches a demonstration that is too fast for the servos by this factor
  RhythmicOptions:
    cycle_s: [found from two or more cycles, the length of one cycle in the file]
  PracticeOptions:
    skills: a file or folder of skills
    skill: the name of the skill to improve
  QNetworkOptions:
    levels: the number of discrete positions of each joint
    move_s: [from the servos' speed and `slowness`, how long an action lasts]
    ranges: [the limits, "each joint's `[low, high]` span of levels"]
  CorrectedOptions:
    gait: [the untrained gait, a finished run of the drivable gait]
  OnnxOptions:
    file: the ONNX file

  LimitsSection:
    position_rad: ["each joint's range, minus 0.03 rad at each end", "`[low, high]` for any joint"]
    max_speed_rad_s: [the servo's no-load speed, the highest joint speed]
    max_drive: the cap on the servos' duty cycle
    max_load: the highest load, as a fraction of the stall torque
    max_stall_s: how long a joint may be still at over half load
    max_temperature_c: [5 °C below the servo's shutdown, the highest servo temperature]
    min_voltage_v: [the servo's rating, the lowest supply voltage]
    max_voltage_v: [the servo's rating, the highest supply voltage]
    max_tilt_deg: the body's greatest tilt
    max_travel_m: [20 limb lengths, the greatest distance from a trial's start]
    max_overlap_m: [2 % of a limb's length, how far two links may penetrate each other in simulation]
    max_trial_s: the longest trial
    max_stale_s: how late a reading may be

  SearchSection:
    method: one of those below, or [`module:Class`](extending.md)
    trials: the search's budget of trials, repeats included. An [online learner](neural.md#steps-and-rounds) takes `steps` in its place
    seed: the same seed gives the same simulated run, with any number of workers
    long_run_s: the length of a simulated gait's [endurance check](gaits.md#veering), or 0 for none
    verdict_trials: [20 in simulation and 5 on a robot, "fresh trials of the start for [the verdict](verdict.md), and as many of the result"]
  RandomOptions: {step: &step "the size of its perturbations, as a fraction of each parameter's range"}
  HillClimbOptions: {step: *step, samples: samples in each round}
  FiniteDifferenceOptions:
    step: *step
    rate: &rate the length of a gradient step, as a fraction of each parameter's range
    pairs: pairs of trials for each gradient
  KohlStoneOptions: {step: *step, rate: *rate, policies: trials for each gradient}
  CmaOptions: {step: *step, population: [by the number of parameters, candidates in each generation]}
  DriveSearchOptions: {step: *step, population: candidates in each generation}
  BayesOptions: {step: *step, batch: &batch trials in each round}
  TransferOptions:
    rehearsals: simulated policies in each of the first, long searches; by default 512, or 384 for a drivable gait
    screens: simulated policies in each later search; by default 256, or 160 for a drivable gait
    step: *step
  PowerOptions:
    step: *step
    best: how many episodes are averaged
    recent: among how many of the latest episodes those are chosen
    batch: *batch
  Pi2Options: {step: *step, batch: *batch, reused: how many of the best earlier episodes are used again}
  GradientOptions:
    noise: the action noise, in rad, as a fraction of the stall torque, or for a task with no robot in units of five times the action's range
    smooth_s: the time over which that noise is smoothed
    rate: *rate
    batch: *batch
  PilcoOptions:
    inference: how it predicts. `moment-matching` is the paper's; it has no prior mean, and [needs more trials](benchmarks.md#pilco)
    points: the sparse Gaussian process's inducing points, for the last 5,000 steps
    prior: the dynamics' [prior mean](pilco.md#how-it-plans), with `particles`. `none` is the paper's
    effort: scales the time spent on each plan
  LearnerOptions:
    discount: &discount the discount factor γ
    epsilon: the ε-greedy exploration rate, which falls linearly to zero over the run
    bonus: k in the count-based exploration bonus k/N, in units of a typical reward
  SarsaOptions:
    rate: ["0.03, or 0.2 for a table", "the learning rate, as the fraction of a state's error that one update removes"]
    trace: &trace the eligibility trace's λ
    replays: earlier stretches that are replayed after each trial
  LspiOptions: {trace: *trace}
  ApproximateQOptions:
    discount: *discount
    epsilon: the ε-greedy exploration rate, which falls linearly to zero
    rate: the learning rate, which falls linearly to zero
    table: also train a tabular learner, for the report to compare with
  OnlineOptions:
    steps: the budget, in steps of all environments together
    envs: parallel environments
    check_trials: greedy evaluation trials after each round. The run keeps the network that did best in them, or with 0 the last
  PpoOptions:
    batch: the minibatch size
    epochs: passes over each batch of experience
    rate: &adam Adam's learning rate
    discount: *discount
    trace: λ of generalised advantage estimation
    clip: the clipping range ε
    entropy: the entropy bonus's coefficient
    value_weight: the value loss's coefficient
    max_gradient: &norm the norm to which gradients are clipped
    noise: the initial standard deviation of continuous actions, which run from −1 to 1. It is then learnt. Legs need far less, or they collide
    scale_rewards: divide rewards by the standard deviation of the returns so far
    widen: a `corrected` gait trains on commands of up to this times its envelope
  I2aOptions:
    model_rate: Adam's learning rate for the environment model
    model_updates: the model's batches of 64 steps for each PPO update
  TdOptions:
    trace: *trace
    rate: Adam's learning rate, which falls linearly to zero
    test_games: games against the task's opponent after each round. Nothing is learnt from them
  GuidedOptions:
    batch: *batch
    kl: the bound on the KL divergence, in nats for each decision
    noise: the action noise in the first round, as a fraction of `policy.speed_rad_s`. It falls to a quarter of that
    updates: gradient steps through the whole network in each round. The dense layers get four more for each
  DqnOptions:
    rate: *adam
    discount: *discount
    lookahead: n of the n-step return
    double: use double Q-learning
    batch: the minibatch size
    buffer: the replay buffer's size, in steps
    updates: gradient updates in a block
    blocks: with the policy `q-network`, blocks of updates after each trial
    epsilon: the initial ε-greedy exploration rate
    final_epsilon: the final one
    huber: the error at which the Huber loss turns linear
    max_gradient: *norm
    clip_rewards: learn from rewards clipped to ±1. Scores are not clipped

  SimulationSection:
    engine: ["`auto`", "the physics engine. `auto` is PyBullet [where it is installed](install.md#without-pybullet), and otherwise MuJoCo"]
    substeps: divides the [physics time step](servo-model.md#time-steps)
    supply_v: [the servo's nominal voltage, the supply voltage]
    supply_sag: the fraction of that voltage that is lost with every servo stalled
    delay_s: the latency from command to servo. If you leave it out, a [slow bus](buses.md#slow-buses) raises it
    read_turns: a policy gets a new reading of each joint once in this many steps. If you leave it out, the bus sets it
    temperature_c: the servos' temperature at the start of every trial
    floor_friction: multiplies each surface's friction coefficient
    start_noise: scales the noise in the starting pose (0.02 rad) and heading (0.03 rad)
    ball_noise_m: the noise in the ball's starting position, along and across the swing
    start_speed_rad_s: the noise in the joints' starting speeds
    joint_noise: the noise in each reading of a joint's position and velocity
    sensor_noise: scales every sensor's noise, such as 2 mm in location and 0.005 rad in tilt
    servo: parameters of every simulated servo. Unlike in `robot.servo`, each changes only itself
    joints: the same for single joints
    links: slippery or bent links
    mass_scale: multiplies every link's mass
    centre_shift_m: moves the trunk's centre of mass
    payload_kg: a load on the trunk
    payload_at_m: where that load is
    gyro_bias_rad_s: what the gyro reads at rest
    camera: the simulated [camera's](vision.md#the-camera) timing and noise
    imu_noise: scales the IMU's noise
    imu_delay_s: the IMU's latency
    terrain: [level, the ground]
    pushes: random pushes on the trunk
    randomise: ["on for `drive`, `walk`, `turn` and `navigate`", "domain randomisation: `true`, `false` or the ranges. Each trial draws uniformly within them. The task `drive` [widens some](drivable-gait.md#what-it-is-trained-for)"]
  SimulatedJoint:
    strength: multiplies the servo's torque
    offset_rad: the error in its horn's angle
  SimulatedLink:
    friction: multiplies its friction coefficient
    bend_rad: its roll, pitch and yaw about its joint, which also moves all that it carries
  SimulatedCamera:
    rate_hz: frames per second
    lag_s: how late each frame arrives
    noise: each pixel's standard deviation, as a fraction of white
    light: each trial changes the lamp's brightness by up to this fraction, its tint by 0.4 of that, and its position by twice that in metres
    colours: each trial changes the red, green and blue of every link, every object and the floor by up to this fraction of white
    shift_m: moves the camera from where `robot.camera` says
  Terrain:
    roughness_m: the peak-to-peak height of smooth bumps about 0.3 m across
    sills_m: the height of square sills, 0.1 m wide, that cross the path every 0.4 m
    steps_m: the rise of steps, three up and three down, every 0.4 m
  Pushes:
    speed_m_s: the velocity that a push adds to the trunk, in any horizontal direction
    every_s: the mean time between pushes
  Spreads:
    mass: ± this fraction of the mass
    centre_m: ± this in the centre of mass
    friction: ± this fraction of the floor's friction
    strength: ± this fraction of each servo's torque
    voltage: ± this fraction of the supply voltage
    delay_s: ± this in the latency
    offset_rad: ± this in each horn's angle
    backlash: ± this fraction of the backlash
    imu_noise: ± this fraction of the IMU's noise
    gyro_bias_rad_s: ± this in the gyro's bias
    imu_tilt_rad: ± this in the IMU's mounting angle
    roughness_m: bumps from zero up to this, on top of `terrain`
    slope_deg: a slope in any direction from zero up to this, on top of `terrain`
    push_m_s: pushes from zero up to this, on top of `pushes`

  HardwareSection:
    bus: [the servos' own or `bridge`, "for hobby servos, their [board](boards.md): `bridge`, `pca9685`, `maestro`, `opencat` or `opencat-nyboard`"]
    ports: "[further serial ports](hardware.md#two-ports), beside `--port`"
    ids: ["1, 2, … in joint order, or the [board's own](boards.md)", each joint's servo ID or channel]
    baud: the bus's baud rate. Boards and the LX-16A always use 115200
    calibration: the file that `robotrl calibrate` writes. Keep one for each physical robot
    sensors: "the [sensors](sensors.md). A bare name stands for `{name: …}`"
    reset: "`operator` waits for Enter before each trial, and `auto` only after a fall. With `rig`, a rig puts the robot back, fallen or not"
    waive: the [limits](safety.md#limits) that no sensor of this robot can enforce
    battery: a battery that feeds the servos with no regulator. [A drive sits down](driving.md#the-battery) before it is flat
  PortSection:
    port: the serial port
    joints: the joints on it, by name or pattern
    bus: as `hardware.bus`, if it differs
    baud: as `hardware.baud`, if it differs
  SensorEntry:
    name: a sensor from [hardware](#hardware), or [`module:Class`](extending.md). Its own keys go beside this one
  Battery:
    cells: the number of cells in series
    chemistry: sets [the voltage thresholds](driving.md#the-battery)
  TapeOptions:
    unit: the unit of a number that is typed with none
    max_m: [20 limb lengths, a longer distance is asked for again]
  LinesOptions:
    port: &port the board's own serial port
    baud: &baud its baud rate
    fields: "[what each number in a line is](sensors.md#lines), in order"
    scale: a factor for any field, for raw counts or a reversed sign
    mount_deg: &mount the IMU's [roll, pitch and yaw on a level robot](sensors.md#imus)
    max_range_m: a longer [range](sensors.md#range-finders) counts as no reading
    frozen_s: ["2, or 30 for coarse readings", &frozen "how long the tilt may [stay exactly the same](sensors.md#imus) while the joints move"]
    wake: a line to send every 2 s until the readings begin. Without it, a board that asks for a key press gets a newline
    before_trial: a line to send before each trial, to a rig that puts the robot back
    wait_s: the time that the rig needs
  EncoderOptions:
    metres_per_count: the distance per count, at four counts to a pulse. It is negative if the count falls going forward
  AnalogueOptions:
    pin: the Arduino's pin
    field: what it measures, as [a field of `lines`](sensors.md#lines)
    per_volt: the change in that value per volt
    at_zero: its value at 0 V
  ImuOptions:
    mount_deg: *mount
    reversed: the angles that a BiBoard counts the other way
    frozen_s: *frozen
  WebcamOptions:
    device: the camera's number or path
    pixels: the width and height to capture
    lag_s: any [latency](sensors.md#a-cameras-lag) beyond what is measured
  MarkersOptions:
    floor_m: the distances between the floor markers' centres, from marker 1 to 2 and from 1 to 4
  ColourOptions:
    colour: red, orange, yellow, green, blue, purple or pink
    hue_deg: the ball's hue, in place of `colour`
    marker_at_m: the marker's centre, forward of and above the shoulder's axis
    marker_m: the side of the marker's black square
    forward: which way the arm faces in the image
  SerialCameraOptions: {port: *port, baud: *baud}
