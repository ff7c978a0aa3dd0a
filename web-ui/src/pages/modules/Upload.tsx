import { Upload as UploadIcon } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { useLocation } from "wouter";

import { api, named, verbatim } from "../../api/client";
import { useModules } from "../../api/reads";
import { Button, Field } from "../../components/controls";
import { ActionDialog } from "../../components/Dialog";
import { Notice } from "../../components/feedback";
import { bytes } from "../../lib/format";
import { route } from "../../lib/routes";

/** Takes a file that is chosen, or dropped anywhere on the page. With `module`, as a new version of that one. */
export function Upload({ module }: { module?: string }) {
  const input = useRef<HTMLInputElement>(null);
  const [files, setFiles] = useState<File[]>([]);
  const [over, setOver] = useState(false);

  useEffect(() => {
    const listening = new AbortController();
    function onDrag(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      if (event.type === "drop") setFiles([...event.dataTransfer.files]);
    }
    for (const type of ["dragover", "dragleave", "drop"] as const) addEventListener(type, onDrag, listening);
    return () => listening.abort();
  }, []);

  return (
    <div className={`dropzone ${over ? "over" : ""}`}>
      <span>
        Drop a <code>.wasm</code> file here{module && " to add a version"}, or
      </span>
      <Button icon={UploadIcon} onClick={() => input.current!.click()}>
        Choose a file
      </Button>
      <input
        ref={input}
        type="file"
        accept=".wasm"
        multiple
        hidden
        onChange={({ target }) => {
          setFiles([...(target.files ?? [])]);
          target.value = "";
        }}
      />
      {files[0] && (
        <UploadDialog
          key={files[0].name}
          file={files[0]}
          module={module}
          isLast={files.length === 1}
          onClose={() => setFiles(files.slice(1))}
        />
      )}
    </div>
  );
}

interface UploadDialogProps {
  file: File;
  module?: string;
  isLast: boolean;
  onClose: () => void;
}

function UploadDialog({ file, module, isLast, onClose }: UploadDialogProps) {
  const [, navigate] = useLocation();
  const [name, setName] = useState(module ?? file.name.replace(/\.wasm$/i, "").replace(/[^\w-]+/g, "-"));
  const existing = useModules().data?.find((module) => module.name === name);
  async function upload() {
    await api.PUT("/api/v1/modules/{name}", { ...named(name), ...verbatim(file, "application/wasm") });
    if (isLast) navigate(route`/modules/${name}`);
  }
  return (
    <ActionDialog title={`Upload ${file.name}`} verb="Upload" action={upload} onClose={onClose}>
      <p className="muted">
        {bytes(file.size)}. The server compiles it now, which can take a while for a large module.
      </p>
      <Field label="Module name">
        <input required value={name} onChange={(event) => setName(event.target.value)} />
      </Field>
      {existing && (
        <Notice tone="info">
          Unless it equals version {existing.version}, this adds a version. Deployed queries keep theirs until
          you upgrade them.
        </Notice>
      )}
    </ActionDialog>
  );
}
