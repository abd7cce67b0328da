// Reading a typed-in row and sending it down the tree, by the same arithmetic as `predict`.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)? ?(Z|[+-]\d\d:\d\d)?)?$/;
const DAY = 86_400_000;

/** The number that the tree compares, NaN if missing. Throws a RangeError that says what to type. */
export function readValue(column, typed) {
  const text = typed.trim();
  if (text === "") return NaN;
  if (column.kind === "date") return readMoment(text, column.timeZone);
  if (!NUMBER.test(text)) throw new RangeError("type a number, such as 1234.5");
  return Number(text);
}

/** Microseconds since 1970. */
function readMoment(text, timeZone) {
  const [, day, minute = "00:00", second = "00", fraction = "", offset] = MOMENT.exec(text) ?? [];
  const clock = `${day}T${minute}:${second}`;
  let milliseconds = Date.parse(`${clock}Z`);
  // Date.parse rolls 30 February over into March.
  if (Number.isNaN(milliseconds) || !new Date(milliseconds).toISOString().startsWith(clock)) {
    throw new RangeError("type a date, such as 2024-03-31 or 2024-03-31 14:30");
  }
  if (offset && !timeZone) throw new RangeError("its dates have no time zone, so leave out the offset");
  if (timeZone) milliseconds = offset ? Date.parse(clock + offset) : fromWallClock(milliseconds, timeZone);
  if (Number.isNaN(milliseconds)) throw new RangeError("give the offset from UTC, as in 2024-03-31 14:30+02:00");
  return Number(BigInt(milliseconds) * 1000n + BigInt(fraction.padEnd(6, "0")));
}

/** The moment when a zone's clocks show this time; NaN if they skip it or show it twice. */
function fromWallClock(clock, timeZone) {
  const candidates = new Set([clock - DAY, clock + DAY].map((near) => clock - offsetAt(near, timeZone)));
  const moments = [...candidates].filter((moment) => moment + offsetAt(moment, timeZone) === clock);
  return moments.length === 1 ? moments[0] : NaN;
}

/** How many milliseconds a zone's clocks are ahead of UTC. */
export function offsetAt(moment, timeZone) {
  try {
    const text = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }).format(moment);
    const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT(?:([+-])(\d+):(\d+)(?::(\d+))?)?$/.exec(text);
    return (sign === "-" ? -1000 : 1000) * (3600 * hours + 60 * minutes + Number(seconds));
  } catch {
    return NaN; // a zone that the browser does not know
  }
}

/** Whether a row goes left, by the kind of split. These mirror the records in tree/splits.py. */
const GOES_LEFT = {
  AxisCut: ({ feature, threshold, missing_left }, row) =>
    Number.isNaN(row[feature]) ? missing_left : row[feature] <= threshold,
  CategorySet: ({ feature, codes, missing_left }, row) =>
    Number.isNaN(row[feature]) ? missing_left : codes.includes(row[feature]),
  ObliqueCut: ({ features, weights, threshold }, row) =>
    features.reduce((sum, feature, term) => sum + weights[term] * row[feature], 0) <= threshold,
};

function goesLeft(split, row) {
  if (!(split.kind in GOES_LEFT)) throw new TypeError(`Splits of kind ${split.kind} are unknown to this page.`);
  return GOES_LEFT[split.kind](split, row);
}

/** The nodes that a row passes, from the root down. */
export function route(root, row) {
  const path = [root];
  for (let node = root; node.split; path.push(node)) node = node.children[goesLeft(node.split, row) ? 0 : 1];
  return path;
}
