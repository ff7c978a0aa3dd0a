import { useState } from "react";

import { currentToken } from "../api/client";
import { setToken } from "../api/session";
import { Brand } from "../components/Brand";
import { Button, Field } from "../components/controls";
import { Notice } from "../components/feedback";

export function SignIn() {
  const [token, setTyped] = useState("");
  const [lasting, setLasting] = useState(false);
  return (
    <form
      className="card padded stack centered"
      onSubmit={(event) => {
        event.preventDefault();
        setToken(token.trim(), lasting);
      }}
    >
      <title>Sign in · wasmill</title>
      <h1>
        <Brand />
      </h1>
      <p className="muted">
        This server needs a token. Ask its admin for one, or use the <code>WASMILL_TOKEN</code> that it was
        started with.
      </p>
      {currentToken() && <Notice tone="bad">That token is unknown or has been revoked.</Notice>}
      <Field label="Token">
        <input
          type="password"
          autoFocus
          required
          pattern="[ -~]*"
          title="A token has only ASCII characters."
          value={token}
          onChange={(event) => setTyped(event.target.value)}
        />
      </Field>
      <label className="check">
        <input type="checkbox" checked={lasting} onChange={(event) => setLasting(event.target.checked)} />
        Stay signed in on this browser
      </label>
      <Button type="submit" variant="primary">
        Sign in
      </Button>
    </form>
  );
}
