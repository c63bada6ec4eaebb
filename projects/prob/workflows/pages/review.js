"use strict";
const byId = (id) => document.getElementById(id);
const { header, known, photos, crops, groups, unlisted, key } = JSON.parse(byId("content").textContent);
const UNKNOWN = "unknown";
const PREVIEW = 20; // crops of a group that has no name yet
const AT_A_TIME = 12; // groups or photos added when the end of the page comes near

const names = new Map(); // by group
const dropped = new Set(); // crops
function keep(action) {
  try { action(); } catch { /* A browser may refuse storage to a file. The page then forgets on reload. */ }
}
keep(() => {
  const stored = JSON.parse(localStorage.getItem(key));
  stored.names.forEach(([group, name]) => names.set(group, name));
  stored.dropped.forEach((crop) => dropped.add(crop));
});

// Strings become text nodes, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// One spelling for each class, whatever the case that it was typed in.
function spellings() {
  const all = [UNKNOWN, ...known, ...names.values()].reverse();
  return new Map(all.map((name) => [name.toLowerCase(), name]));
}

function labelledBoxes() {
  const spelt = spellings();
  const listed = groups.flatMap((group, index) => {
    const name = spelt.get((names.get(index) ?? UNKNOWN).toLowerCase());
    return group.filter((crop) => !dropped.has(crop)).map((crop) => ({ coco: crops[crop].coco, name }));
  });
  return [...listed, ...unlisted.map((coco) => ({ coco, name: UNKNOWN }))];
}

function changed() {
  keep(() => localStorage.setItem(key, JSON.stringify({ names: [...names], dropped: [...dropped] })));
  const named = labelledBoxes().filter((box) => box.name !== UNKNOWN);
  const classes = new Set(named.map((box) => box.name));
  byId("status").textContent = named.length ? `${plural(named.length, "crop")} under ${plural(classes.size, "name")}` : "";
  byId("save").disabled = !named.length;
}

// The entries come ready-made, and get only their categories here.
function save() {
  const boxes = labelledBoxes();
  const classes = [...new Set(boxes.map((box) => box.name))];
  const file = {
    ...header,
    categories: classes.map((name, index) => ({ id: index + 1, name })),
    images: photos.map((photo) => photo.coco),
    annotations: boxes.map(({ coco, name }) => ({ ...coco, category_id: classes.indexOf(name) + 1 })),
  };
  const href = URL.createObjectURL(new Blob([JSON.stringify(file)], { type: "application/json" }));
  element("a", { href, download: "reviewed.json" }).click();
}

function toggle(crop) {
  if (!dropped.delete(crop)) dropped.add(crop);
}

function cropTile(index) {
  const crop = crops[index], photo = photos[crop.photo];
  const title = `${photo.coco.file_name}, score ${crop.score}`;
  const button = element("button", { title }, element("img", { src: crop.picture, alt: title }));
  button.setAttribute("aria-pressed", dropped.has(index));
  button.onclick = () => {
    toggle(index);
    button.setAttribute("aria-pressed", dropped.has(index));
    changed();
  };
  return element("div", { className: "crop" }, button, element("a", { href: photo.picture, target: "_blank" }, "photo"));
}

function groupCard(group, index) {
  const name = element("input", { placeholder: "Name this group", ariaLabel: "Name", value: names.get(index) ?? "" });
  name.setAttribute("list", "names");
  const more = element("button", { hidden: group.length <= PREVIEW }, `Show all ${group.length}`);
  const invert = element("button", { title: "Drop the kept crops, and keep the dropped ones" }, "Invert");
  const tiles = element("div", { className: "crops" }, ...group.slice(0, PREVIEW).map(cropTile));
  const size = `${plural(group.length, "crop")} from ${plural(new Set(group.map((crop) => crops[crop].photo)).size, "photo")}`;
  const card = element("div", { className: "group" }, name, " ", element("span", { className: "quiet" }, size), " ", more, " ", invert, tiles);
  invert.onclick = () => {
    group.forEach(toggle);
    tiles.replaceChildren(...group.map(cropTile));
    more.hidden = true;
    changed();
  };
  more.onclick = () => {
    tiles.append(...group.slice(tiles.childElementCount).map(cropTile));
    more.hidden = true;
  };
  function showName() {
    card.classList.toggle("named", names.has(index));
    if (names.has(index)) more.onclick(); // a name goes to every crop, so all are shown
  }
  name.oninput = () => {
    if (name.value.trim()) names.set(index, name.value.trim());
    else names.delete(index);
    showName();
    changed();
  };
  name.onfocus = () => byId("names").replaceChildren(...[...spellings().values()].map((value) => element("option", { value })));
  showName();
  return card;
}

function photoCard(photo) {
  const found = Object.entries(photo.found).map(([name, count]) => `${count} ${name}`).join(", ") || "nothing";
  const picture = element("img", { loading: "lazy", src: photo.preview ?? photo.picture, alt: photo.coco.file_name });
  const caption = element("figcaption", {}, `${photo.coco.file_name}: ${found}`);
  return element("figure", {}, element("a", { href: photo.picture, target: "_blank" }, picture), caption);
}

const views = { groups: { items: groups, card: groupCard }, photos: { items: photos, card: photoCard } };
let current;
const nearEnd = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && extend(), { rootMargin: "800px" });

function extend() {
  const { items, card } = views[current], list = byId(current), start = list.childElementCount;
  list.append(...items.slice(start, start + AT_A_TIME).map((item, offset) => card(item, start + offset)));
  nearEnd.disconnect(); // observing anew reports again if the end is still near
  if (list.childElementCount < items.length) nearEnd.observe(byId("end"));
}

function show(view) {
  current = view;
  for (const name of Object.keys(views)) {
    byId(`${name}-view`).hidden = name !== view;
    byId(`${name}-tab`).setAttribute("aria-pressed", name === view);
  }
  extend();
}

Object.keys(views).forEach((view) => (byId(`${view}-tab`).onclick = () => show(view)));
const foundNames = new Set(photos.flatMap((photo) => Object.keys(photo.found)));
byId("filter").append(...[...foundNames].sort().map((name) => element("option", { value: name }, name)));
byId("filter").onchange = ({ target: { value } }) => {
  views.photos.items = photos.filter((photo) => !value || Object.hasOwn(photo.found, value));
  byId("photos").replaceChildren();
  extend();
};
byId("summary").textContent = `${plural(crops.length, "unknown object")} in ${plural(groups.length, "group")}, from ${plural(photos.length, "photo")}.`
  + (unlisted.length ? ` The ${plural(unlisted.length, "least confident one")} are not shown.` : "");
byId("save").onclick = save;
show(groups.length ? "groups" : "photos");
changed();
