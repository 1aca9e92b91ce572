// Light, particles, and a camera that the mouse orbits.

const SKIES = {
  day: {top: "#5fa8ee", low: "#e2f1fb", sun: ["#fff3dc", 2.3], air: ["#d5e7ff", 1.5], rise: 70},
  sunset: {top: "#4b4384", low: "#ffb277", sun: ["#ffb470", 3], air: ["#c9b0dd", 1.3], rise: 30},
  night: {top: "#070b22", low: "#27386b", sun: ["#a9c0ff", 1], air: ["#6677bb", 0.9], rise: 60},
  overcast: {top: "#66758a", low: "#c3ccd6", sun: ["#ffffff", 1.1], air: ["#e2e9f3", 1.9], rise: 80},
};
const PARTICLES = {
  snow: {colour: "#ffffff", size: [0.3, 0.3, 0.3], fall: 2.5, sway: 0.8, top: 38},
  rain: {colour: "#b4d0f0", size: [0.07, 1.3, 0.07], fall: 30, sway: 0, top: 38},
  fireflies: {colour: "#efff8a", size: [0.28, 0.28, 0.28], fall: -0.3, sway: 1.6, top: 20},
  petals: {colour: "#ffc2d8", size: [0.4, 0.12, 0.3], fall: 1.4, sway: 1.8, top: 26},
  embers: {colour: "#ff7a2e", size: [0.25, 0.25, 0.25], fall: -3, sway: 0.9, top: 34},
};

const data = JSON.parse(document.getElementById("scene").textContent), {spec} = data, [span] = data.shape;
const sky = SKIES[spec.palette.sky], canvas = document.querySelector("canvas");
document.body.style.background = `linear-gradient(${sky.top}, ${sky.low})`;

const renderer = new THREE.WebGLRenderer({canvas, antialias: true, alpha: true});
renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
Object.assign(renderer.shadowMap, {enabled: true, autoUpdate: false, needsUpdate: true}); // what casts one never moves

const camera = new THREE.PerspectiveCamera(30, 1, 5, 900), solids = meshes(data);
const middle = new THREE.Box3().setFromObject(solids[0]).getCenter(new THREE.Vector3()).multiplyScalar(0.3);
const orbit = new THREE.Spherical(
  span * 2.35,
  {low: 1.25, medium: 1.08, high: 0.94}[spec.camera.height],
  0.6 + ["south", "east", "north", "west"].indexOf(spec.camera.side) * Math.PI / 2,
);

const sun = new THREE.DirectionalLight(...sky.sun);
sun.position.setFromCylindricalCoords(60, orbit.theta - 1.1, sky.rise);
sun.castShadow = true;
sun.shadow.mapSize.set(2048, 2048);
sun.shadow.normalBias = 0.12;
Object.assign(sun.shadow.camera, {left: -span * 0.8, right: span * 0.8, top: span * 0.8, bottom: -span * 0.8});
const scene = new THREE.Scene().add(sun, new THREE.HemisphereLight(sky.air[0], "#6b5d4d", sky.air[1]), ...solids);

const drift = PARTICLES[spec.particles.kind];
const specks = drift && new THREE.InstancedMesh(
  new THREE.BoxGeometry(...drift.size),
  new THREE.MeshBasicMaterial({color: drift.colour}),
  {few: 4, some: 12, many: 28}[spec.particles.amount] * drift.top,
);
if (specks) scene.add(specks);

function draw(milliseconds = 0) {
  const seconds = milliseconds / 1000, matrix = new THREE.Matrix4();
  for (let i = 0; specks && i < specks.count; i++) {
    const across = axis => (noise(i, axis, 0) - 0.5) * (span - 4) + drift.sway * Math.sin(seconds * 0.7 + i * axis);
    const y = THREE.MathUtils.euclideanModulo(noise(i, 3, 0) * drift.top - drift.fall * seconds, drift.top);
    specks.setMatrixAt(i, matrix.makeTranslation(across(1), y, across(2)));
    specks.instanceMatrix.needsUpdate = true;
  }
  camera.position.setFromSpherical(orbit).add(middle);
  camera.lookAt(middle);
  renderer.render(scene, camera);
}

// A capture needs one frame, and is often drawn with no graphics card.
const moving = specks && !navigator.webdriver && !matchMedia("(prefers-reduced-motion)").matches;
const redraw = () => moving || draw();

function fit() {
  renderer.setSize(innerWidth, innerHeight, false);
  camera.aspect = innerWidth / innerHeight;
  camera.zoom = Math.min(1, camera.aspect / 1.4);
  camera.updateProjectionMatrix();
  draw();
}

addEventListener("resize", fit);
canvas.addEventListener("pointerdown", event => canvas.setPointerCapture(event.pointerId));
canvas.addEventListener("pointermove", event => {
  if (!event.buttons) return;
  orbit.theta -= event.movementX / 180;
  orbit.phi = THREE.MathUtils.clamp(orbit.phi - event.movementY / 180, 0.1, 1.5);
  redraw();
});
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  orbit.radius = THREE.MathUtils.clamp(orbit.radius * Math.exp(event.deltaY / 900), span * 0.8, span * 5);
  redraw();
}, {passive: false});

fit();
if (moving) renderer.setAnimationLoop(draw);
canvas.dataset.drawn = renderer.info.render.triangles;
