// The robot over its ground, drawn by three.js. The camera follows it, and can be dragged round it.

const SKY = 0xeef1f5;
const COLOURS = { base: 0x466eaa, limb: 0x96a0af, foot: 0xeb8c32, block: 0xb9a88c };
const TILES = 4; // of bumps, each way
const SQUARE_M = 0.25;
const FRAME_MS = 35;

const matte = (color, more) => new THREE.MeshPhongMaterial({ color, shininess: 8, flatShading: true, ...more });

const accelerated = () =>
  Boolean(document.createElement("canvas").getContext("webgl", { failIfMajorPerformanceCaveat: true }));

function chequer(side_m) {
  const texture = new THREE.DataTexture(
    new Uint8Array([222, 226, 232, 205, 210, 219, 205, 210, 219, 222, 226, 232]), 2, 2, THREE.RGBFormat);
  texture.wrapS = texture.wrapT = THREE.RepeatWrapping;
  texture.repeat.setScalar(side_m / SQUARE_M / 2);
  return texture;
}

export class View {
  constructor(holder, about) {
    const span = (this.span = about.span_m);
    this.renderer = new THREE.WebGLRenderer({ antialias: accelerated() });
    this.renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
    this.renderer.shadowMap.enabled = true;
    holder.replaceChildren(this.renderer.domElement);

    this.scene = new THREE.Scene();
    this.scene.background = new THREE.Color(SKY);
    this.scene.fog = new THREE.Fog(SKY, 3 * span, Math.max(3.6, 6 * span));
    const sun = new THREE.DirectionalLight(0xffffff, 0.55);
    sun.position.set(0.8 * span, -1.4 * span, 2 * span);
    sun.castShadow = true;
    Object.assign(sun.shadow.camera, { left: -span, right: span, top: span, bottom: -span, near: span, far: 5 * span });
    // The world moves under a robot that stays at the origin, so the light and the camera need not follow it.
    this.world = new THREE.Group();
    this.ground = new THREE.Group();
    this.robot = new THREE.Group();
    this.world.add(this.ground, this.robot);
    this.scene.add(this.world, sun, new THREE.AmbientLight(0xffffff, 0.58));

    this.links = about.links.map((link, number) => {
      const geometry = new THREE.BufferGeometry();
      geometry.setAttribute("position", new THREE.Float32BufferAttribute(link.triangles, 3));
      const colour = COLOURS[number ? (link.foot ? "foot" : "limb") : "base"];
      const mesh = new THREE.Mesh(geometry, matte(colour, { side: THREE.DoubleSide }));
      Object.assign(mesh, { castShadow: true, matrixAutoUpdate: false });
      this.robot.add(mesh);
      return mesh;
    });

    this.camera = new THREE.PerspectiveCamera(42, 1, span / 20, 50 * span);
    this.camera.up.set(0, 0, 1);
    this.camera.position.set(-1.9 * span, -1.1 * span, 1.0 * span);
    const orbit = new THREE.OrbitControls(this.camera, this.renderer.domElement);
    Object.assign(orbit, { enablePan: false, minDistance: span, maxDistance: 5 * span, maxPolarAngle: 1.62 });
    orbit.target.set(0, 0, -0.2 * span);
    orbit.update();
    orbit.addEventListener("change", () => this.draw());
    new ResizeObserver(() => {
      this.renderer.setSize(holder.clientWidth, holder.clientHeight, false);
      this.camera.aspect = holder.clientWidth / holder.clientHeight;
      this.camera.updateProjectionMatrix();
      this.draw();
    }).observe(holder);
    this.focus = new THREE.Vector3();
    this.facing = this.time_s = 0;
  }

  lay(ground) {
    for (const part of [this.floor, ...(this.blocks?.children ?? [])]) part?.geometry.dispose();
    this.laid = ground;
    const { heights_m: heights, tile_m: tile } = ground;
    const cells = heights.flat().some(Boolean) ? heights.length : 1;
    const geometry = new THREE.PlaneGeometry(TILES * tile, TILES * tile, TILES * cells, TILES * cells);
    const places = geometry.attributes.position;
    const cell = (at) => Math.round((at / tile + TILES) * cells) % cells;
    for (let n = 0; n < places.count; n++) places.setZ(n, heights[cell(places.getY(n))][cell(places.getX(n))]);
    geometry.computeVertexNormals();
    this.floor = new THREE.Mesh(geometry, new THREE.MeshLambertMaterial({ map: chequer(TILES * tile) }));
    this.blocks = new THREE.Group();
    for (const [middle, top] of ground.blocks.filter(([, top]) => top > 0)) {
      for (const period of [-2, -1, 0, 1]) {
        const block = new THREE.Mesh(new THREE.BoxGeometry(ground.block_width_m, TILES * tile, top), matte(COLOURS.block));
        block.position.set(middle + period * ground.period_m, 0, top / 2);
        this.blocks.add(block);
      }
    }
    this.ground.clear().add(this.floor, this.blocks);
    this.ground.traverse((part) => (part.receiveShadow = true));
    this.ground.setRotationFromMatrix(new THREE.Matrix4().setFromMatrix3(new THREE.Matrix3().set(...ground.turn)));
  }

  show(frame) {
    const { robot, focus, laid } = this;
    const passed_s = Math.max(frame.time_s - this.time_s, 0);
    const [x, y, , , , heading] = frame.pose;
    // What nothing measures is reckoned from the speed.
    const [ahead, left, turn] = frame.achieved.map((speed, axis) => (speed ?? frame.command[axis]) * Math.min(passed_s, 0.5));
    robot.rotation.z = heading ?? robot.rotation.z + turn;
    if (x === null || heading === null) robot.translateX(ahead).translateY(left).position.setZ(frame.height_m);
    else robot.position.set(x, y, frame.height_m);
    this.links.forEach((link, number) => link.matrix.set(...frame.links[number], 0, 0, 0, 1));

    const share = this.time_s && focus.distanceTo(robot.position) < this.span ? 1 - Math.exp(-passed_s / 0.3) : 1;
    focus.lerp(robot.position, share);
    const behind = robot.rotation.z - this.facing;
    this.facing += (share < 1 ? share / 3 : 1) * Math.atan2(Math.sin(behind), Math.cos(behind));
    this.world.rotation.z = -this.facing;
    this.world.position.copy(focus).negate().applyEuler(this.world.rotation);
    const over = focus.clone().applyQuaternion(this.ground.quaternion.clone().invert());
    const snap = (at, pitch) => Math.round(at / pitch) * pitch;
    this.floor.position.set(snap(over.x, laid.tile_m), snap(over.y, laid.tile_m), 0);
    this.blocks.position.set(snap(over.x, laid.period_m), over.y, 0);
    this.time_s = frame.time_s;
    this.draw();
  }

  // With no graphics card a picture is expensive, and would hold up the commands. Then it is coarser, and rarer.
  async draw() {
    this.wanted = true;
    if (this.drawing) return;
    for (this.drawing = true; this.wanted; ) {
      const began = await new Promise(requestAnimationFrame);
      this.wanted = false;
      this.renderer.render(this.scene, this.camera);
      const over_ms = (await new Promise(requestAnimationFrame)) - began - FRAME_MS;
      if (over_ms > 0) await new Promise((done) => setTimeout(done, Math.min(3 * over_ms, 1000)));
      this.slow = over_ms > FRAME_MS ? (this.slow ?? 0) + 1 : 0;
      if (this.slow > 2 && this.renderer.getPixelRatio() > 0.5) {
        this.renderer.setPixelRatio(this.renderer.getPixelRatio() / Math.SQRT2);
        this.wanted = true;
      }
    }
    this.drawing = false;
  }
}
