import { Fragment, type ReactNode } from "react";
import { Link, useLocation } from "wouter";

import type { Tone } from "./feedback";

interface PageProps {
  title: string;
  badge?: ReactNode;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, badge, about, actions, children }: PageProps) {
  return (
    <div className="stack">
      <title>{`${title} · wasmill`}</title>
      <header className="page-header">
        <div>
          <div className="row">
            <h1>{title}</h1>
            {badge}
          </div>
          {about && <p className="muted">{about}</p>}
        </div>
        <div className="row">{actions}</div>
      </header>
      {children}
    </div>
  );
}

interface CardProps {
  title?: string;
  actions?: ReactNode;
  padded?: boolean;
  children: ReactNode;
}

export function Card({ title, actions, padded, children }: CardProps) {
  return (
    <section className="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div className="row">{actions}</div>
        </header>
      )}
      {padded ? <div className="padded stack">{children}</div> : children}
    </section>
  );
}

/** Tabs are links, so that each has an address to share. */
export function Tabs({ label, tabs }: { label: string; tabs: { href: string; title: string }[] }) {
  const [location] = useLocation();
  return (
    <nav className="tabs" aria-label={label}>
      {tabs.map(({ href, title }) => (
        <Link key={href} href={href} aria-current={decodeURI(href) === location ? "page" : undefined}>
          {title}
        </Link>
      ))}
    </nav>
  );
}

export interface Stat {
  label: string;
  value: string;
  note?: string;
  tone?: Tone | false;
}

export function Stats({ stats }: { stats: Stat[] }) {
  return (
    <dl className="card stats">
      {stats.map(({ label, value, note, tone }) => (
        <div key={label} role="group" aria-label={label} className={tone ? `tone-${tone}` : undefined}>
          <dt>{label}</dt>
          <dd className="value clip">{value}</dd>
          {note && (
            <dd className="muted small clip" title={note}>
              {note}
            </dd>
          )}
        </div>
      ))}
    </dl>
  );
}

/** Names and values. Empty values are left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  return (
    <dl className="facts">
      {Object.entries(facts)
        .filter(([, value]) => Boolean(value) || value === 0)
        .map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}
