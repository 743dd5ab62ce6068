// Plays the video, and shows what `data` holds for the frame that is on the screen.
// A clip is one of the model's answers, and a stretch is an entry of the list.

const find = selector => document.querySelector(selector);
const video = find("video");
const timeline = find("#timeline");
const overlaySwitch = find("#look");
const stretches = [...document.querySelectorAll("#list li")].map(item => ({
  item,
  button: item.querySelector(".alarm"),
  start: Number(item.dataset.start),
  until: Number(item.dataset.until),
  clip: Number(item.dataset.clip),
}));
const attention = Uint8Array.from(atob(data.attention ?? ""), letter => letter.charCodeAt(0));

// A browser may show the frame before one that starts exactly at the time asked for.
const INSIDE_A_FRAME = 0.001;
// For this many seconds after a stretch, "previous" still means the one before it.
const GRACE = 2;
const SPEEDS = [1, 0.5, 0.25, 2];

// The stretch that the user went to, until they go elsewhere.
let chosen = -1;
// The time of the frame on the screen. While the video plays, its clock runs ahead of that.
let frameTime = 0;

function clipAt(time) {
  const latest = data.times.findLastIndex(start => start <= time + INSIDE_A_FRAME / 2);
  return time + INSIDE_A_FRAME / 2 < data.until[latest] ? latest : -1;
}

// Drawing

function paintAttention(canvas, clip) {
  canvas.width = canvas.height = data.side;
  if (clip < 0) return;
  const image = new ImageData(data.side, data.side);
  const size = data.side ** 2;
  attention.subarray(clip * size, (clip + 1) * size)
    .forEach((level, place) => image.data.set([0, 255, 255, 0.55 * level], 4 * place));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function paintOutlines(canvas, clip) {
  const {width, height, hidden, paths, colours} = data.outlines;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  if (clip < 0) return;
  const across = canvas.width / width;
  const down = canvas.height / height;
  const context = canvas.getContext("2d");
  context.lineWidth = 2 * devicePixelRatio;
  context.lineJoin = context.lineCap = "round";
  paths[clip].forEach((text, label) => {
    const path = new Path2D();
    // Its points are the centres of pixels.
    path.addPath(new Path2D(text), new DOMMatrix([across, 0, 0, down, across / 2, down / 2]));
    context.strokeStyle = colours[label];
    context.stroke(path);
  });
  // An outline ends at a hidden rectangle, but the width of its line would reach into that.
  for (const [x1, y1, x2, y2] of hidden) {
    const left = Math.floor(x1 * across);
    const top = Math.floor(y1 * down);
    context.clearRect(left, top, Math.ceil(x2 * across) - left, Math.ceil(y2 * down) - top);
  }
}

function paint(canvas, clip) {
  (data.outlines ? paintOutlines : paintAttention)(canvas, overlaySwitch.checked ? clip : -1);
}

function paintAll() {
  if (overlaySwitch) stretches.forEach(({item, clip}) => paint(item.querySelector("canvas"), clip));
  show();
}

function show() {
  const time = video.currentTime;
  const clip = clipAt(frameTime);
  const tenths = Math.round(10 * time);
  const clock = `${Math.floor(tenths / 600)}:${(tenths % 600 / 10).toFixed(1).padStart(4, "0")}`;
  const scores = clip < 0
    ? `no ${data.measure}`
    : data.lanes.map(([name, values]) => `${name} ${values[clip].toFixed(2)}`).join(", ");
  find("#playhead").style.left = `${100 * time / data.length}%`;
  timeline.ariaValueNow = time.toFixed(1);
  timeline.ariaValueText = find("#now").textContent = `${clock}: ${scores}`;
  find("#play").textContent = video.paused ? "Play" : "Pause";
  find("#previous").ariaDisabled = !stretches[previous()];
  find("#next").ariaDisabled = !stretches[next()];
  highlight();
  if (overlaySwitch) paint(find("#screen canvas"), clip);
}

function highlight() {
  const time = video.currentTime + INSIDE_A_FRAME / 2;
  const isOn = stretch => stretch && stretch.start <= time && time < stretch.until;
  const current = isOn(stretches[chosen]) ? stretches[chosen] : stretches.findLast(isOn);
  const marked = find(".alarm[aria-current]");
  if (marked && marked !== current?.button) marked.ariaCurrent = null;
  if (current) current.button.ariaCurrent = "true";
}

// Moving

function seek(time, stretch = -1) {
  chosen = stretch;
  video.currentTime = Math.max(0, Math.min(time, data.length));
  show();
}

function next() {
  const from = video.currentTime - 2 * INSIDE_A_FRAME;
  return stretches.findIndex(({start}, place) =>
    place > chosen && (start >= from || start === stretches[chosen]?.start));
}

function previous() {
  if (chosen >= 0 && video.currentTime < stretches[chosen].until + GRACE) return chosen - 1;
  return stretches.findLastIndex(({start}) => start < video.currentTime - 2 * INSIDE_A_FRAME);
}

function goTo(place) {
  if (!stretches[place]) return;
  const {item, start} = stretches[place];
  seek(start + INSIDE_A_FRAME, place);
  // Only the list scrolls, so that the video stays where it is.
  const list = item.parentElement;
  const lowest = item.offsetTop + item.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(item.offsetTop, Math.max(list.scrollTop, lowest));
}

function playOrPause() {
  if (!video.paused) return video.pause();
  if (video.ended) chosen = -1;
  video.play();
}

function seekToPointer(event) {
  const {left, width} = timeline.getBoundingClientRect();
  seek(data.length * (event.clientX - left) / width);
}

// Buttons and keys. The browser's own controls are left off, since they keep keys to themselves.

stretches.forEach(({item, button, clip}, place) => {
  button.onclick = () => goTo(place);
  item.querySelector(".peak").onclick = () => {
    video.pause();
    seek(data.times[clip] + INSIDE_A_FRAME, place);
  };
});
find("#screen").onclick = find("#play").onclick = playOrPause;
find("#previous").onclick = () => goTo(previous());
find("#next").onclick = () => goTo(next());
find("#speed").onclick = event => {
  video.playbackRate = SPEEDS[(SPEEDS.indexOf(video.playbackRate) + 1) % SPEEDS.length];
  event.target.textContent = `${video.playbackRate}×`;
};
find("#back").onclick = () => seek(video.currentTime - 1);
find("#forward").onclick = () => seek(video.currentTime + 1);
find("#full").hidden = !document.fullscreenEnabled;
find("#full").onclick = () => find("#player").requestFullscreen();
timeline.onclick = seekToPointer;
timeline.onpointermove = event => {
  if (event.buttons) seekToPointer(event);
};
if (overlaySwitch) overlaySwitch.onchange = paintAll;

const by = seconds => event => seek(video.currentTime + seconds * (event.shiftKey ? 10 : 1));
const KEYS = {
  " ": event => event.repeat || playOrPause(),
  n: () => goTo(next()),
  p: () => goTo(previous()),
  o: () => overlaySwitch?.click(),
  arrowleft: by(-1),
  arrowright: by(1),
};
// Elsewhere, these scroll the page.
const KEYS_OF_THE_TIMELINE = {
  arrowdown: by(-1),
  arrowup: by(1),
  pagedown: by(-10),
  pageup: by(10),
  home: by(-Infinity),
  end: by(Infinity),
};
document.onkeydown = event => {
  const key = event.key.toLowerCase();
  const action = KEYS[key] ?? (event.target === timeline && KEYS_OF_THE_TIMELINE[key]);
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event);
};
document.onkeyup = event => {
  if (event.key === " ") event.preventDefault();  // Or it would press the button in focus.
};

// Following the video

function onFrame(_, frame) {
  frameTime = frame.mediaTime;
  show();
  video.requestVideoFrameCallback(onFrame);
}

function follow() {
  if (video.paused || !video.requestVideoFrameCallback) frameTime = video.currentTime;
  show();
}

function fit() {
  find("#lost").hidden = !video.error;
  find("#screen").style.setProperty("--aspect", video.videoWidth / video.videoHeight || 1);
  paintAll();
}

video.requestVideoFrameCallback?.(onFrame);
video.onseeked = follow;
video.ontimeupdate = () => video.requestVideoFrameCallback ? show() : follow();
video.onplay = video.onpause = show;
video.onloadedmetadata = video.onerror = window.onload = window.onresize = fit;
fit();
