import { stateful, t, valueState } from "wasmill";

const QUIET_MS = 10 * 60_000;

export const spending = stateful({
  doc: "Adds up a card's payments, and reports the total once the card has gone quiet.",
  input: { ts: t.timestamp, amount: t.double },
  output: { card: t.string, total: t.double },
  state: { spree: valueState({ total: t.double, latest: t.timestamp }) },

  onRows(payments, { state, timers }) {
    const spree = state.spree.get() ?? { total: 0, latest: new Date(0) };
    for (const { ts, amount } of payments) {
      spree.total += amount;
      if (ts > spree.latest) spree.latest = ts;
    }
    state.spree.set(spree);
    timers.clear();
    timers.register(spree.latest.getTime() + QUIET_MS);
  },

  *onTimer(_expiry, { key, state }) {
    const spree = state.spree.get();
    if (spree) yield { card: key[0] as string, total: spree.total };
    state.spree.clear();
  },
});
