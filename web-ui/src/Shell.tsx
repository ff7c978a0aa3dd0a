import { Activity, Box, LogOut, Moon, Network, Settings, SquarePen, Sun, Table2, Waves } from "lucide-react";
import { Component, Suspense, useEffect, useRef, type ReactNode } from "react";
import { Link, useLocation } from "wouter";

import { setToken, useRole, useServer } from "./api/session";
import { Brand } from "./components/Brand";
import { Button, IconButton } from "./components/controls";
import { Loading, Notice } from "./components/feedback";
import { toggleTheme, useTheme } from "./lib/theme";

const SECTIONS = [
  { title: "Queries", href: "/", icon: Activity },
  { title: "Editor", href: "/editor", icon: SquarePen, deploys: true },
  { title: "Modules", href: "/modules", icon: Box },
  { title: "Streams", href: "/streams", icon: Waves },
  { title: "Tables", href: "/tables", icon: Table2 },
  { title: "Workers", href: "/workers", icon: Network },
  { title: "Admin", href: "/admin", icon: Settings },
];

export function Shell({ children }: { children: ReactNode }) {
  const [location] = useLocation();
  const { authentication, caller, role, version } = useServer();
  const mayDeploy = useRole("deployer");
  const dark = useTheme() === "dark";
  const main = useRef<HTMLElement>(null);
  const section = SECTIONS.findLast(({ href }) => location.startsWith(href));

  const shown = useRef(location);
  useEffect(() => {
    if (shown.current === location) return;
    shown.current = location;
    // If the link that was followed has gone with its page, the keyboard goes on from the new page.
    if (document.activeElement === document.body) main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [location]);

  return (
    <div className="shell">
      <button type="button" className="button skip" onClick={() => main.current!.focus()}>
        Skip to the content
      </button>
      <aside className="sidebar">
        <Link href="/">
          <Brand />
        </Link>
        <nav aria-label="Sections">
          {SECTIONS.filter(({ deploys }) => mayDeploy || !deploys).map(({ title, href, icon: Icon }) => (
            <Link key={href} href={href} aria-current={href === section?.href ? "page" : undefined}>
              <Icon />
              {title}
            </Link>
          ))}
        </nav>
        <footer>
          <span className="muted small clip grow" title={`${caller}, ${role}`}>
            {authentication ? caller : `v${version}`}
          </span>
          <IconButton
            label={`Use the ${dark ? "light" : "dark"} theme`}
            icon={dark ? Sun : Moon}
            onClick={toggleTheme}
          />
          {authentication && <IconButton label="Sign out" icon={LogOut} onClick={() => setToken(null)} />}
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        <Boundary page={location}>
          <Suspense fallback={<Loading />}>{children}</Suspense>
        </Boundary>
      </main>
    </div>
  );
}

interface BoundaryProps {
  page: string;
  children: ReactNode;
}

/** Keeps the navigation alive if a page throws, as when an upgraded server no longer has a script. */
class Boundary extends Component<BoundaryProps, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  componentDidUpdate({ page }: BoundaryProps) {
    if (page !== this.props.page && this.state.error) this.setState({ error: undefined });
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Notice tone="bad" title="This page could not be shown">
        <pre>{this.state.error.message}</pre>
        <div>
          <Button onClick={() => location.reload()}>Reload</Button>
        </div>
      </Notice>
    );
  }
}
