import { useMutation } from "@tanstack/react-query";
import { Plus, Trash2, type LucideIcon } from "lucide-react";
import { useEffect, useId, useRef, useState, type ReactNode } from "react";

import { Button, IconButton } from "./controls";
import { Failure } from "./feedback";

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ReactNode;
}

/** Open while it is mounted. It traps the focus, and gives it back when it goes. */
export function Dialog({ title, onClose, children, submit }: DialogProps & { submit?: ReactNode }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [opener] = useState(document.activeElement);
  useEffect(() => {
    if (!dialog.current!.open) dialog.current!.showModal();
    return () => {
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, [opener]);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <div className="stack">
        <h2 id={heading}>{title}</h2>
        {children}
        <div className="row end">
          <Button onClick={() => dialog.current!.close()}>{submit ? "Cancel" : "Close"}</Button>
          {submit}
        </div>
      </div>
    </dialog>
  );
}

interface ActionDialogProps extends DialogProps {
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  action: (form: FormData) => Promise<unknown>;
}

/** A form that closes when its action succeeds, and otherwise shows why it did not. */
export function ActionDialog({ verb, danger, disabled, action, children, ...dialog }: ActionDialogProps) {
  const form = useId();
  const { mutate, isPending, error } = useMutation({ mutationFn: action, onSuccess: dialog.onClose });
  const submit = (
    <Button
      type="submit"
      form={form}
      variant={danger ? "danger" : "primary"}
      busy={isPending}
      disabled={disabled}
    >
      {verb}
    </Button>
  );
  return (
    <Dialog {...dialog} submit={submit}>
      <form
        id={form}
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          mutate(new FormData(event.currentTarget));
        }}
      >
        {children}
        <Failure error={error} />
      </form>
    </Dialog>
  );
}

export function textOf(form: FormData, field: string): string {
  return form.get(field) as string;
}

/** A button that opens a form. Without an icon it is the page's way to add something. */
export function FormButton({ icon, ...dialog }: Omit<ActionDialogProps, "onClose"> & { icon?: LucideIcon }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant={icon ? undefined : "primary"} icon={icon ?? Plus} onClick={() => setOpen(true)}>
        {dialog.title}
      </Button>
      {open && <ActionDialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

interface DeleteButtonProps {
  what: string;
  verb?: string;
  action: () => Promise<unknown>;
  onOpen?: () => void;
  /** What will happen. */
  children: ReactNode;
}

export function DeleteButton({ what, verb = "Delete", action, onOpen, children }: DeleteButtonProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <IconButton
        icon={Trash2}
        label={`${verb} ${what}`}
        onClick={() => {
          onOpen?.();
          setOpen(true);
        }}
      />
      {open && (
        <ActionDialog
          title={`${verb} ${what}?`}
          verb={verb}
          danger
          action={action}
          onClose={() => setOpen(false)}
        >
          {children}
        </ActionDialog>
      )}
    </>
  );
}
