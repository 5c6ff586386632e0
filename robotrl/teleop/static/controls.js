// The touch sticks, the keys and a gamepad, as one wish: shares of the envelope forward, to the left and anticlockwise.

const DEAD = 0.12; // of a stick's travel
// By position, so that they lie together on any keyboard.
const KEYS = {
  KeyW: [1, 0, 0], ArrowUp: [1, 0, 0], KeyS: [-1, 0, 0], ArrowDown: [-1, 0, 0],
  KeyA: [0, 0, 1], ArrowLeft: [0, 0, 1], KeyD: [0, 0, -1], ArrowRight: [0, 0, -1],
  KeyQ: [0, 1, 0], KeyE: [0, -1, 0],
};
const clamp = (value) => Math.max(-1, Math.min(1, value));
const live = (value = 0) => (Math.sign(value) * Math.max(Math.abs(value) - DEAD, 0)) / (1 - DEAD);

class Stick {
  constructor(pad, upright) {
    this.pad = pad;
    this.release();
    const follow = (event) => {
      if (event.pointerId !== this.pointer) return;
      const box = pad.getBoundingClientRect();
      const reach = (box.width - pad.firstChild.offsetWidth) / 2;
      const x = (event.clientX - box.left - box.width / 2) / reach;
      const y = upright ? (box.top + box.height / 2 - event.clientY) / reach : 0;
      const beyond = Math.max(Math.hypot(x, y), 1);
      this.move(x / beyond, y / beyond);
    };
    pad.onpointerdown = (event) => {
      if (event.button) return;
      pad.setPointerCapture((this.pointer = event.pointerId));
      follow(event);
    };
    pad.onpointermove = follow;
    pad.onlostpointercapture = (event) => event.pointerId === this.pointer && this.release();
    pad.oncontextmenu = () => false;
  }

  release() {
    this.pointer = null;
    this.move(0, 0);
  }

  move(x, y) {
    [this.x, this.y] = [x, y];
    this.pad.style.setProperty("--x", x);
    this.pad.style.setProperty("--y", y);
  }
}

export class Controls {
  constructor(stick, sidestep, stop) {
    this.stick = new Stick(stick, true);
    this.sidestep = new Stick(sidestep, false);
    this.stop = stop;
    this.held = new Set();
    this.centred = new Set();
    addEventListener("keydown", (event) => {
      if (event.code === "Space" || event.code === "Escape") stop();
      // With Command held, a Mac never tells of another key's release.
      else if (event.metaKey || event.ctrlKey || event.altKey) return this.held.clear();
      else if (!(event.code in KEYS)) return;
      else if (!event.repeat) this.held.add(event.code);
      event.preventDefault();
    });
    addEventListener("keyup", (event) => {
      this.held.delete(event.code);
      if (event.code === "Space") event.preventDefault(); // it would press Go on, if that has the focus
    });
    // A page that has lost the focus hears of no release.
    addEventListener("blur", () => this.release());
    addEventListener("contextmenu", () => this.held.clear());
  }

  release() {
    for (const each of [this.held, this.centred]) each.clear();
    for (const each of [this.stick, this.sidestep]) each.release();
  }

  shares() {
    const wishes = [
      [live(this.stick.y), -live(this.sidestep.x), -live(this.stick.x)],
      ...[...this.held].map((code) => KEYS[code]),
      ...this.gamepads(),
    ];
    const sum = [0, 1, 2].map((axis) => clamp(wishes.reduce((total, wish) => total + wish[axis], 0)));
    const beyond = Math.max(sum.reduce((total, share) => total + Math.abs(share), 0), 1);
    return sum.map((share) => share / beyond);
  }

  *gamepads() {
    for (const pad of (document.hasFocus() && navigator.getGamepads?.()) || []) {
      if (!pad) continue;
      if (pad.buttons.slice(0, 4).some((button) => button.pressed)) this.stop();
      const wish = [1, 0, 2].map((axis) => -live(pad.axes[axis]));
      // Some devices have a throttle or a trigger there, which rests at one end.
      if (!wish.some(Boolean)) this.centred.add(pad.index);
      if (this.centred.has(pad.index)) yield wish;
    }
  }
}
