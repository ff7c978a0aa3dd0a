import { map, param, t } from "wasmill";

export const classify = map(
  {
    doc: "Calls a payment small or large.",
    input: { card: t.string, amount: t.double },
    output: { card: t.string, amount: t.double, size: t.string },
    params: { large: param.number(100) },
  },
  (payment, { large }) => {
    if (payment.amount < 0) throw new RangeError("the amount is negative");
    return { ...payment, size: payment.amount >= large ? "large" : "small" };
  },
);
