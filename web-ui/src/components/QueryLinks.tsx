import { Link } from "wouter";

import { route } from "../lib/routes";

export function QueryLinks({ names }: { names: string[] }) {
  if (names.length === 0) return <span className="muted nowrap">no query</span>;
  return (
    <span className="row">
      {[...new Set(names)].map((name) => (
        <Link key={name} className="nowrap" href={route`/queries/${name}`}>
          {name}
        </Link>
      ))}
    </span>
  );
}
