import { useMutation, useQuery } from "@tanstack/react-query";
import { CirclePlay, CircleStop, History } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";

import { api, named } from "../../api/client";
import { queryDetail, useRetainedBatches } from "../../api/reads";
import type { Query } from "../../api/types";
import { Button, Field, IconButton } from "../../components/controls";
import { ActionDialog, DeleteButton, Dialog } from "../../components/Dialog";
import { Failure, Notice } from "../../components/feedback";
import { dateTime } from "../../lib/format";
import { isActive } from "../../lib/metrics";

export function StartOrStop({ query, small }: { query: Query; small?: boolean }) {
  const { mutate, isPending, error, reset, variables } = useMutation({
    mutationFn: (verb: "start" | "stop") => api.POST(`/api/v1/queries/{name}/${verb}`, named(query.name)),
  });
  const active = isActive(query);
  const label = active ? "Stop" : "Start";
  const button = {
    icon: active ? CircleStop : CirclePlay,
    busy: isPending,
    onClick: () => mutate(active ? "stop" : "start"),
  };
  return (
    <>
      {small ? (
        <IconButton label={`${label} ${query.name}`} {...button} />
      ) : (
        <Button {...button}>{label}</Button>
      )}
      {error && (
        <Dialog title={`${query.name} did not ${variables}`} onClose={reset}>
          <Failure error={error} />
        </Dialog>
      )}
    </>
  );
}

export function DeleteQuery({ name }: { name: string }) {
  const [, navigate] = useLocation();
  const [purge, setPurge] = useState(false);
  async function remove() {
    await api.DELETE("/api/v1/queries/{name}", { params: { path: { name }, query: { purge } } });
    navigate("/", { replace: true });
  }
  return (
    <DeleteButton what={name} action={remove} onOpen={() => setPurge(false)}>
      <CheckpointFate name={name} purge={purge} onChange={setPurge} />
    </DeleteButton>
  );
}

function CheckpointFate({
  name,
  purge,
  onChange,
}: {
  name: string;
  purge: boolean;
  onChange: (purge: boolean) => void;
}) {
  const location = useQuery(queryDetail(name)).data?.checkpointLocation;
  return (
    <>
      <p>
        The query stops, and its history, logs and memory tables are removed. What it wrote to other sinks
        stays.
      </p>
      <label className="check">
        <input type="checkbox" checked={purge} onChange={(event) => onChange(event.target.checked)} />
        Also purge its checkpoint
      </label>
      <Notice tone={purge ? "warn" : "neutral"}>
        {purge
          ? "Its state and its place in the input are lost for good."
          : "The checkpoint is kept, and a query deployed on it resumes where this one ended."}
        <code>{location}</code>
      </Notice>
    </>
  );
}

export function RewindQuery({ query }: { query: Query }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button icon={History} onClick={() => setOpen(true)}>
        Rewind
      </Button>
      {open && <RewindDialog query={query} onClose={() => setOpen(false)} />}
    </>
  );
}

const RESET = "reset";

function RewindDialog({ query, onClose }: { query: Query; onClose: () => void }) {
  const batches = useRetainedBatches(query.name);
  const [target, setTarget] = useState("");
  const action = () =>
    target === RESET
      ? api.POST("/api/v1/queries/{name}/reset", named(query.name))
      : api.POST("/api/v1/queries/{name}/rewind", {
          ...named(query.name),
          body: { batchId: Number(target) },
        });
  return (
    <ActionDialog
      title={`Rewind ${query.name}`}
      verb={target === RESET ? "Reset" : "Rewind"}
      danger
      action={action}
      onClose={onClose}
    >
      <p>
        State and the place in the input go back to the chosen point, and the input after it is processed
        again under new batch ids. Rows that the sinks already have are not taken back.
      </p>
      <Field label="Go back to">
        <select required value={target} onChange={(event) => setTarget(event.target.value)}>
          <option value="" disabled>
            Choose a point
          </option>
          {batches.data?.toReversed().map(({ batchId, timestamp }) => (
            <option key={batchId} value={batchId}>
              The end of batch {batchId}, of {dateTime(Date.parse(timestamp))}
            </option>
          ))}
          <option value={RESET}>The very beginning, with no state</option>
        </select>
      </Field>
      <Failure error={batches.error} />
    </ActionDialog>
  );
}
