import { useQuery } from "@tanstack/react-query";
import { Lock } from "lucide-react";
import { Redirect, Route, Switch, useLocation } from "wouter";

import { queryDetail, useModules } from "../../api/reads";
import { useRole } from "../../api/session";
import { Empty, Loaded } from "../../components/feedback";
import { exampleFor, EXAMPLES } from "./examples";
import { Workbench } from "./Workbench";

/** Each way into the editor has its own address, and each address its own draft. */
export default function EditorRoutes() {
  const [location] = useLocation();
  if (!useRole("deployer")) return <Empty icon={Lock} title="The editor needs the deployer role" />;
  return (
    <div key={location} className="stack">
      <Switch>
        <Route path="/editor/query/:name">{({ name }) => <Deployed name={name} />}</Route>
        <Route path="/editor/function/:module/:name">{(params) => <ForFunction {...params} />}</Route>
        <Route path="/editor/example/:id">{({ id }) => <Example id={id} />}</Route>
        <Route>
          <Example id={EXAMPLES[0]!.id} />
        </Route>
      </Switch>
    </div>
  );
}

function Example({ id }: { id: string }) {
  const example = EXAMPLES.find((example) => example.id === id);
  return example ? (
    <Workbench draftName={id} original={example.text} example={id} />
  ) : (
    <Redirect to="/editor" replace />
  );
}

function Deployed({ name }: { name: string }) {
  return (
    <Loaded from={useQuery(queryDetail(name))}>
      {(query) => <Workbench draftName={`query/${name}`} original={query.definition} deployed={query} />}
    </Loaded>
  );
}

function ForFunction({ module, name }: { module: string; name: string }) {
  return (
    <Loaded from={useModules()}>
      {(modules) => {
        const found = modules
          .find(({ name }) => name === module)
          ?.functions.find((each) => each.name === name);
        if (!found) return <Redirect to="/modules" replace />;
        return <Workbench draftName={`function/${module}/${name}`} original={exampleFor(module, found)} />;
      }}
    </Loaded>
  );
}
