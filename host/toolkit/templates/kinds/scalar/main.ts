import { scalar, t } from "wasmill";

export const domain_of = scalar(
  { doc: "The part of an address after the @.", args: [t.string], returns: t.string.nullable() },
  (email) => (email.includes("@") ? email.slice(email.lastIndexOf("@") + 1) : null),
);
