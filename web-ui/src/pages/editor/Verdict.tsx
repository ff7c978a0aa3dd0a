import type { Compatibility, Diagnostic, Validation } from "../../api/types";
import { Notice } from "../../components/feedback";

interface VerdictProps extends Validation {
  upgrades?: string;
  vars: Record<string, string>;
  goTo: (error: Diagnostic) => void;
}

export function Verdict({ errors, plan, compatibility, upgrades, vars, goTo }: VerdictProps) {
  return (
    <>
      {errors.map((error, index) => (
        <Notice key={index} tone="bad">
          {error.line && (
            <button type="button" className="link strong" onClick={() => goTo(error)}>
              Line {error.line}
              {error.field && `, ${error.field}`}
            </button>
          )}
          <pre>{error.message}</pre>
        </Notice>
      ))}
      {errors.length === 0 &&
        (compatibility?.compatible === false ? (
          <Conflicts {...compatibility} />
        ) : (
          <Notice tone="good">
            {upgrades ? `Valid. It can replace the deployed ${upgrades}.` : "Valid, and ready to deploy."}
          </Notice>
        ))}
      {plan?.warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {Object.keys(vars).length > 0 && (
        <Notice
          tone="neutral"
          title="These values were given at deployment, and still override the file's vars"
        >
          {Object.entries(vars).map(([name, value]) => (
            <pre key={name}>
              {name}={value}
            </pre>
          ))}
        </Notice>
      )}
    </>
  );
}

export function Conflicts({ conflicts }: Compatibility) {
  return (
    <Notice tone="bad" title="This version cannot use the query's checkpoint">
      <Sentences items={conflicts} />
      <p>
        Undo these changes, deploy it under another name, or delete the query and purge its checkpoint first.
      </p>
    </Notice>
  );
}

export function Sentences({ items }: { items: string[] }) {
  return (
    <ul>
      {items.map((item, index) => (
        <li key={index}>{item}</li>
      ))}
    </ul>
  );
}
