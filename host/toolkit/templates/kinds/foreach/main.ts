import { foreach, http, param, t } from "wasmill";

export const notify = foreach(
  {
    doc: "Posts a message about each payment, or without a URL prints it.",
    input: { card: t.string, amount: t.double },
    params: { url: param.string(null) },
  },
  ({ card, amount }, { url }) => {
    const message = `${card} paid ${amount.toFixed(2)}`;
    if (url) http.fetch(url, { body: message }).throwForStatus();
    else console.log(message);
  },
);
