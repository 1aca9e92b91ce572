// Blocks become three meshes (solid, water and lamps), holding only the faces that can be seen.

const FIXED = {soil: "#80603f", rock: "#7f838c", sand: "#e4d3a1", snow: "#f4f8fc", wood: "#6a4a2f", wall: "#e9dfcc", lamp: "#ffd479"};
const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
const SHADE = [1, 0.78, 0.62, 0.5]; // by how many blocks crowd a corner

// The same for the same arguments, between 0 and 1, so that a scene always looks the same.
function noise(a, b, c) {
  let n = Math.imul(a + 1, 374761393) ^ Math.imul(b + 1, 668265263) ^ Math.imul(c + 1, 1440670441);
  n = Math.imul(n ^ (n >>> 13), 1274126177);
  return ((n ^ (n >>> 16)) >>> 0) / 2 ** 32;
}

function meshes({spec, colours, materials, shape: [width, depth, height], blocks}) {
  const cells = atob(blocks), water = materials.indexOf("water"), lamp = materials.indexOf("lamp");
  const paints = materials.map(name => new THREE.Color(FIXED[name] ?? colours[spec.palette[name]] ?? "#000"));
  const at = ([x, y, z]) =>
    x < 0 || y < 0 || z < 0 || x >= width || y >= height || z >= depth ? 0 : cells.charCodeAt((x * depth + z) * height + y);
  const solid = place => Number(at(place) !== 0 && at(place) !== water);
  const moved = (place, axis, by) => place.map((value, i) => (i === axis ? value + by : value));
  const [land, sea, lamps] = [0, 1, 2].map(() => ({position: [], normal: [], color: [], index: []}));

  function face(place, block, axis, sign) {
    const front = moved(place, axis, sign), u = (axis + 1) % 3, v = (axis + 2) % 3;
    if (block === water ? at(front) : solid(front) || front[1] < 0) return;
    const part = block === water ? sea : block === lamp ? lamps : land, first = part.position.length / 3;
    const grain = 1 - noise(...place) * (materials[block] === "leaves" ? 0.3 : 0.12);
    for (const [a, b] of CORNERS) {
      const side = moved(front, u, a), crowd = solid(side) + solid(moved(front, v, b)) + solid(moved(side, v, b));
      const [x, y, z] = moved(moved(moved(place, axis, sign / 2), u, a / 2), v, b / 2);
      const surface = block === water && y > place[1] && !at(moved(place, 1, 1));
      part.position.push(x - width / 2, y - (surface ? 0.25 : 0), z - depth / 2);
      part.normal.push(...moved([0, 0, 0], axis, sign));
      part.color.push(...paints[block].toArray().map(value => value * grain * (part === land ? SHADE[crowd] : 1)));
    }
    part.index.push(...(sign > 0 ? [0, 1, 2, 0, 2, 3] : [0, 2, 1, 0, 3, 2]).map(corner => first + corner));
  }

  for (let cell = 0; cell < cells.length; cell++) {
    const block = cells.charCodeAt(cell);
    if (!block) continue;
    const place = [Math.floor(cell / height / depth), cell % height, Math.floor(cell / height) % depth];
    for (const axis of [0, 1, 2]) for (const sign of [-1, 1]) face(place, block, axis, sign);
  }

  return [
    [land, new THREE.MeshLambertMaterial({vertexColors: true})],
    [sea, new THREE.MeshLambertMaterial({vertexColors: true, transparent: true, opacity: 0.84})],
    [lamps, new THREE.MeshBasicMaterial({vertexColors: true})],
  ].map(([{index, ...attributes}, material]) => {
    const geometry = new THREE.BufferGeometry().setIndex(index);
    for (const [name, values] of Object.entries(attributes)) {
      geometry.setAttribute(name, new THREE.Float32BufferAttribute(values, 3));
    }
    return Object.assign(new THREE.Mesh(geometry, material), {castShadow: !material.transparent, receiveShadow: true});
  });
}
