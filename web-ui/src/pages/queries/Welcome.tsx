import { Activity } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";

import { useRole } from "../../api/session";
import { Snippet } from "../../components/controls";
import { Empty } from "../../components/feedback";
import { Card } from "../../components/layout";
import { SendRowsCommand } from "../streams/SendRowsCommand";

export function Welcome() {
  if (!useRole("deployer")) {
    return (
      <Card>
        <Empty icon={Activity} title="No queries yet">
          Deploying one needs a token with the deployer role.
        </Empty>
      </Card>
    );
  }
  return (
    <div className="stack welcome">
      <p className="muted">
        Nothing runs here yet. A query reads a stream, transforms it with Spark SQL and your own functions,
        and writes to a sink.
      </p>
      <Step number={1} title="Run a first query" href="/editor" action="Open the example" primary>
        <p>
          The editor opens on a windowed count over generated rows. It needs no data and no module: press
          Deploy and watch it run.
        </p>
      </Step>
      <Step number={2} title="Send your own rows" href="/editor/example/stream" action="Read the stream">
        <p>POST JSON to a named stream. The rows are stored durably, so you need no broker.</p>
        <SendRowsCommand stream="orders" />
      </Step>
      <Step number={3} title="Add your own functions" href="/modules" action="Upload a module">
        <p>
          Write them in Rust, Python, JavaScript, Go or C, and upload the <code>module.wasm</code> that the
          build makes. They run in a sandbox, and their state can be read with SQL.
        </p>
        <Snippet>{"wasmill new hello --lang rust\nwasmill build hello"}</Snippet>
      </Step>
    </div>
  );
}

interface StepProps {
  number: number;
  title: string;
  href: string;
  action: string;
  primary?: boolean;
  children: ReactNode;
}

function Step({ number, title, href, action, primary, children }: StepProps) {
  return (
    <Card padded>
      <div className="row">
        <span className="step-number">{number}</span>
        <h2 className="grow">{title}</h2>
        <Link href={href} className={`button ${primary ? "primary" : ""}`}>
          {action}
        </Link>
      </div>
      {children}
    </Card>
  );
}
