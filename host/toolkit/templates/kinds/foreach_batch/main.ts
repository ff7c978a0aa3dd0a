import { foreachBatch, http, param, t } from "wasmill";

export const report = foreachBatch(
  {
    doc: "Posts one message about many payments, or without a URL prints it.",
    input: { amount: t.double },
    params: { url: param.string(null) },
  },
  (payments, { url }) => {
    const total = payments.reduce((sum, { amount }) => sum + amount, 0);
    const message = `${payments.length} payments came to ${total.toFixed(2)}`;
    if (url) http.fetch(url, { body: message }).throwForStatus();
    else console.log(message);
  },
);
