import { Graph, layout } from "@dagrejs/dagre";
import { useId, useMemo, useRef, useState } from "react";

import type { Column, Plan, Progress } from "../api/types";
import { compact, count, duration, percent } from "../lib/format";
import { useWidth } from "../lib/hooks";
import { sum } from "../lib/metrics";
import { Dialog } from "./Dialog";
import { Badge } from "./feedback";
import { Facts } from "./layout";
import { SchemaTable } from "./RowsTable";

const HEIGHT = 52;
const NARROW = 200;
const WIDE = 340;
const SMALLEST_ZOOM = 0.75;

/** A node of the plan, or a sink. */
interface Box {
  key: string;
  kind: string;
  step: string;
  detail: string;
  state?: string | null;
  inputs: number[];
  columns: Column[];
  rows: (batch: Progress) => number;
  time?: (batch: Progress) => number;
}

interface Point {
  x: number;
  y: number;
}

function boxesOf(plan: Plan): Box[] {
  const nodes = plan.nodes.map((node): Box => {
    const progress = (batch: Progress) => batch.nodes.find(({ id }) => id === node.id);
    return {
      ...node,
      key: String(node.id),
      rows: (batch) => progress(batch)?.numOutputRows ?? 0,
      time: (batch) => progress(batch)?.timeMs ?? 0,
    };
  });
  const sinks = plan.sinks.map(({ name, format, outputMode, input, columns }): Box => ({
    key: `sink ${name}`,
    kind: "sink",
    step: name,
    detail: `${format}, ${outputMode}`,
    inputs: [input],
    columns,
    rows: (batch) => batch.sinks.find((sink) => sink.name === name)?.numOutputRows ?? 0,
  }));
  return [...nodes, ...sinks];
}

function arrange(plan: Plan) {
  const boxes = boxesOf(plan);
  const graph = new Graph().setGraph({ ranksep: 24, nodesep: 14 }).setDefaultEdgeLabel(() => ({}));
  for (const box of boxes) {
    graph.setNode(box.key, { width: NARROW, height: HEIGHT });
    for (const input of box.inputs) graph.setEdge(String(input), box.key);
  }
  const centre = (key: string) => graph.node(key) as Point & { width: number };
  layout(graph);
  // A box that has its rank to itself has room to say more.
  const places = boxes.map(({ key }) => centre(key));
  for (const place of places) {
    if (places.every((other) => other === place || other.y !== place.y)) place.width = WIDE;
  }
  layout(graph);

  const edges = graph.edges().map((edge) => {
    const [from, to] = [centre(edge.v), centre(edge.w)];
    // An edge that skips a rank keeps the bends that lead it around other boxes.
    const bends = (graph.edge(edge) as { points: Point[] }).points.slice(2, -2);
    return curve([{ x: from.x, y: from.y + HEIGHT / 2 }, ...bends, { x: to.x, y: to.y - HEIGHT / 2 }]);
  });
  const { width, height } = graph.graph() as { width: number; height: number };
  return { boxes: boxes.map((box) => ({ ...box, centre: centre(box.key) })), edges, width, height };
}

function curve(points: Point[]): string {
  const segments = points.map(({ x, y }, index) => {
    const from = points[index - 1];
    return from ? `C${from.x},${y} ${x},${from.y} ${x},${y}` : `M${x},${y}`;
  });
  return segments.join("");
}

/** The plan, top down. With `batches`, each step shows its rows and time in them, and the slowest is marked. */
export function PlanGraph({ plan, batches = [] }: { plan: Plan; batches?: Progress[] }) {
  const holder = useRef<HTMLDivElement>(null);
  const room = useWidth(holder);
  const arrow = useId();
  const [openKey, setOpenKey] = useState<string>();
  const { boxes, edges, width, height } = useMemo(() => arrange(plan), [plan]);

  const measured = boxes.map((box) => ({
    ...box,
    rows: batches.length > 0 ? sum(batches, box.rows) : undefined,
    time: batches.length > 0 && box.time ? sum(batches, box.time) : undefined,
  }));
  const times = measured.map(({ time }) => time ?? 0);
  const total = sum(times, Number);
  const slowest = total > 0 ? measured[times.indexOf(Math.max(...times))] : undefined;
  const open = measured.find(({ key }) => key === openKey);

  return (
    <div ref={holder} className={`plan ${width > 2.5 * NARROW ? "broad" : ""}`}>
      <div
        className="plan-canvas"
        style={{ width, height, zoom: Math.min(1, Math.max(SMALLEST_ZOOM, room / width)) }}
      >
        <svg width={width} height={height} aria-hidden>
          <marker id={arrow} viewBox="0 0 6 6" refX={6} refY={3} markerWidth={4} markerHeight={4} orient="90">
            <path d="M0,0L6,3L0,6z" />
          </marker>
          {edges.map((path) => (
            <path key={path} d={path} markerEnd={`url(#${arrow})`} />
          ))}
        </svg>
        {measured.map((box) => (
          <button
            key={box.key}
            type="button"
            className={`plan-node ${box === slowest ? "slowest" : ""}`}
            style={{
              left: box.centre.x - box.centre.width / 2,
              top: box.centre.y - HEIGHT / 2,
              width: box.centre.width,
              height: HEIGHT,
            }}
            onClick={() => setOpenKey(box.key)}
          >
            <span className="row nowrap">
              <span className="strong">{box.kind}</span>
              <span className="muted clip grow">{box.step !== box.kind && box.step}</span>
              {box.rows !== undefined && <span>{compact(box.rows)} rows</span>}
            </span>
            <span className="row nowrap">
              <span className="mono muted clip grow">{box.detail}</span>
              {box === slowest && <Badge tone="warn">slowest</Badge>}
              {box.time !== undefined && <span className="muted">{duration(box.time)}</span>}
            </span>
            {total > 0 && <span className="share" style={{ width: percent((box.time ?? 0) / total) }} />}
          </button>
        ))}
      </div>
      {open && (
        <Dialog title={`${open.kind} in ${open.step}`} onClose={() => setOpenKey(undefined)}>
          {open.detail && <pre>{open.detail}</pre>}
          <Facts
            facts={{
              "Rows out": open.rows !== undefined && count(open.rows),
              Time:
                open.time !== undefined &&
                total > 0 &&
                `${duration(open.time)}, ${percent(open.time / total)} of the plan's`,
              "State's name": open.state,
            }}
          />
          <div className="card">
            <SchemaTable label="Output columns" columns={open.columns} />
          </div>
        </Dialog>
      )}
    </div>
  );
}
