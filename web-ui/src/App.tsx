import { useQuery } from "@tanstack/react-query";
import { Signpost } from "lucide-react";
import { lazy } from "react";
import { Link, Route, Switch } from "wouter";

import { SERVER_KEY } from "./api/cache";
import { api, body, hasStatus } from "./api/client";
import { ServerContext } from "./api/session";
import { Empty, Failure, Loading } from "./components/feedback";
import { AdminPage } from "./pages/admin/AdminPage";
import { ModulePage } from "./pages/modules/ModulePage";
import { ModulesPage } from "./pages/modules/ModulesPage";
import { QueriesPage } from "./pages/queries/QueriesPage";
import { QueryPage } from "./pages/query/QueryPage";
import { SignIn } from "./pages/SignIn";
import { StreamPage } from "./pages/streams/StreamPage";
import { StreamsPage } from "./pages/streams/StreamsPage";
import { TablePage } from "./pages/tables/TablePage";
import { TablesPage } from "./pages/tables/TablesPage";
import { WorkersPage } from "./pages/WorkersPage";
import { Shell } from "./Shell";

const EditorRoutes = lazy(() => import("./pages/editor/EditorRoutes"));

export function App() {
  const server = useQuery({
    queryKey: SERVER_KEY,
    queryFn: () => body(api.GET("/api/v1/server")),
    // A new attempt would replace the sign-in form while someone fetches their token from another window.
    refetchOnWindowFocus: false,
    refetchInterval: ({ state }) => (state.error && !hasStatus(state.error, 401) ? 3000 : false),
  });
  if (hasStatus(server.error, 401)) return <SignIn />;
  if (!server.data)
    return <div className="centered">{server.error ? <Failure error={server.error} /> : <Loading />}</div>;
  return (
    <ServerContext value={server.data}>
      <Shell>
        <Switch>
          <Route path="/" component={QueriesPage} />
          <Route path="/queries/:name/:tab?">
            {({ name, tab }) => <QueryPage key={name} name={name} tab={tab} />}
          </Route>
          <Route path="/editor/*?" component={EditorRoutes} />
          <Route path="/modules" component={ModulesPage} />
          <Route path="/modules/:name">{({ name }) => <ModulePage key={name} name={name} />}</Route>
          <Route path="/streams" component={StreamsPage} />
          <Route path="/streams/:name">{({ name }) => <StreamPage key={name} name={name} />}</Route>
          <Route path="/tables" component={TablesPage} />
          <Route path="/tables/:name">{({ name }) => <TablePage key={name} name={name} />}</Route>
          <Route path="/workers" component={WorkersPage} />
          <Route path="/admin/:tab?">{({ tab }) => <AdminPage tab={tab} />}</Route>
          <Route>
            <Empty icon={Signpost} title="There is no such page">
              Go to the <Link href="/">queries</Link>.
            </Empty>
          </Route>
        </Switch>
      </Shell>
    </ServerContext>
  );
}
