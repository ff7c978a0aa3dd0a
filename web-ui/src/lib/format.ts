/** Numbers and times as people read them. A missing value is a dash, never a zero. */

type Maybe = number | null | undefined;

export const MISSING = "–";

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const hours = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const full = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });

function known(format: (value: number) => string): (value: Maybe) => string {
  return (value) => (value == null || !Number.isFinite(value) ? MISSING : format(value));
}

/** Formats in the largest unit that the value fills, or else in the last. */
function inUnits(units: [size: number, name: string][]) {
  return known((value) => {
    const [size, name] = units.find(([size]) => Math.abs(value) >= size) ?? units.at(-1)!;
    return `${digits.format(Math.round((value / size) * 100) / 100)} ${name}`;
  });
}

export const compact = known((value) => short.format(Math.round(value * 100) / 100));
export const count = known((value) => whole.format(value));
export const rate = known((value) => `${compact(value)}/s`);
export const percent = known((share) => `${Math.round(share * 100)}%`);
export const bytes = inUnits([
  [1e12, "TB"],
  [1e9, "GB"],
  [1e6, "MB"],
  [1e3, "kB"],
  [1, "B"],
]);
export const duration = inUnits([
  [31_557_600_000, "y"],
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
  [1, "ms"],
]);

export function plural(amount: number, noun: string, nouns = `${noun}s`): string {
  return `${count(amount)} ${amount === 1 ? noun : nouns}`;
}

export const clock = known((time) => hours.format(time));
export const dateTime = known((time) => full.format(time));

export function ago(time: number, now: number): string {
  const seconds = Math.floor((now - time) / 1000);
  if (seconds < 2) return "just now";
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)} h ago`;
  return `${Math.floor(seconds / 86_400)} d ago`;
}

/** One word for a POSIX shell, for commands that people copy. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
