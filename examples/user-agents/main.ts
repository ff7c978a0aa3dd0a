import Bowser from "bowser";
import { scalar, t } from "wasmill";

const name = t.string.nullable();

export const parse = scalar(
  {
    doc: "The browser, the system and the kind of device that a User-Agent header names.",
    args: [t.string],
    returns: t.struct({ browser: name, system: name, device: name }),
  },
  (header) => {
    const { browser, os, platform } = Bowser.parse(header || "unknown");
    return { browser: browser.name || null, system: os.name ?? null, device: platform.type ?? null };
  },
);
