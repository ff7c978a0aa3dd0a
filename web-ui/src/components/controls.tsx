import { Check, Copy, LoaderCircle, type LucideIcon } from "lucide-react";
import { useEffect, useRef, useState, type ComponentProps, type ReactNode } from "react";

interface ButtonProps extends ComponentProps<"button"> {
  icon?: LucideIcon;
  variant?: "primary" | "danger" | "icon";
  busy?: boolean;
}

export function Button({ icon: Icon, variant, busy, children, onClick, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      className={`button ${variant ?? ""}`}
      aria-busy={busy}
      // A busy button ignores clicks but stays enabled, so that it keeps the keyboard's focus.
      onClick={busy ? (event) => event.preventDefault() : onClick}
      {...rest}
    >
      {busy ? <LoaderCircle className="spin" /> : Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: ButtonProps & { label: string }) {
  return <Button variant="icon" aria-label={label} title={label} {...rest} />;
}

export function Field({ label, children }: { label: string; children: ReactNode }) {
  return (
    <label className="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

export function SearchBox(props: { label: string; value: string; onChange: (value: string) => void }) {
  return (
    <input
      type="search"
      aria-label={props.label}
      placeholder={props.label}
      value={props.value}
      onChange={(event) => props.onChange(event.target.value)}
    />
  );
}

interface SegmentedProps<T> {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}

export function Segmented<T extends string>({ label, options, value, onChange }: SegmentedProps<T>) {
  return (
    <div className="segmented" role="group" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </div>
  );
}

/** Text to be copied. */
export function Snippet({ children }: { children: string }) {
  const text = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    if (!copied) return;
    const timer = setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);

  async function copy() {
    try {
      await navigator.clipboard.writeText(children);
      setCopied(true);
    } catch {
      // Pages served over plain HTTP have no clipboard.
      getSelection()?.selectAllChildren(text.current!);
    }
  }

  return (
    <div className="snippet">
      <pre ref={text}>{children}</pre>
      <IconButton
        label={copied ? "Copied" : "Copy"}
        icon={copied ? Check : Copy}
        onClick={() => void copy()}
      />
    </div>
  );
}
