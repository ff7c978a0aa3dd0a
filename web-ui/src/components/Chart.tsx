import { useEffect, useRef, useState } from "react";
import uPlot from "uplot";

import { clock, dateTime } from "../lib/format";
import { useWidth } from "../lib/hooks";
import { seriesColour, seriesVariable, useTheme } from "../lib/theme";

export interface Series {
  label: string;
  values: (number | null)[];
}

interface ChartProps {
  title: string;
  /** Milliseconds since the epoch, ascending. */
  times: number[];
  series: Series[];
  format: (value: number | null | undefined) => string;
  stacked?: boolean;
}

const HEIGHT = 138;
const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) =>
  [1, 2, 5].map((step) => step * 10 ** power),
).flat();

/** A time series. All charts share one cursor; the legend gives the values under it, or else the latest. */
export function Chart({ title, times, series, format, stacked = false }: ChartProps) {
  const holder = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [cursor, setCursor] = useState<number | null>(null);
  const width = useWidth(holder);
  const theme = useTheme();
  const lines = series.length;

  useEffect(() => {
    const created = new uPlot(options(lines, format, stacked, setCursor), undefined, holder.current!);
    setPlot(created);
    return () => created.destroy();
    // A canvas does not follow CSS, so a new theme needs a new plot.
  }, [lines, format, stacked, theme]);
  useEffect(() => plot?.setSize({ width, height: HEIGHT }), [plot, width]);
  useEffect(() => {
    const values = series.map(({ values }) => values);
    if (plot?.series.length === lines + 1)
      plot.setData([times, ...(stacked ? runningTotals(values) : values)]);
  }, [plot, times, series, lines, stacked]);

  const shown = cursor ?? times.length - 1;
  return (
    <figure className="card chart" aria-label={title}>
      <h2 className="row">
        <span className="grow">{title}</span>
        {cursor !== null && <span className="muted small">{dateTime(times[shown])}</span>}
      </h2>
      <div ref={holder} className="plot" aria-hidden />
      <Legend entries={series.map(({ label, values }) => ({ label, value: format(values[shown]) }))} />
    </figure>
  );
}

export function Legend({ entries }: { entries: { label: string; value?: string }[] }) {
  return (
    <ul className="legend">
      {entries.map(({ label, value }, index) => (
        <li key={label}>
          <span className="swatch" style={{ background: seriesColour(index) }} />
          {label} <b>{value}</b>
        </li>
      ))}
    </ul>
  );
}

function runningTotals(series: Series["values"][]): number[][] {
  let totals: number[] = [];
  return series.map((values) => (totals = values.map((value, index) => (totals[index] ?? 0) + (value ?? 0))));
}

function options(
  lines: number,
  format: ChartProps["format"],
  stacked: boolean,
  onCursor: (index: number | null) => void,
): uPlot.Options {
  const style = getComputedStyle(document.documentElement);
  const variable = (name: string) => style.getPropertyValue(name).trim();
  const axis = {
    stroke: variable("--muted"),
    font: `11px ${variable("--sans")}`,
    ticks: { show: false },
    gap: 4,
  };
  const indexes = Array.from({ length: lines }, (_, index) => index);
  const label = (plot: uPlot, time: number) =>
    plot.scales.x!.max! - plot.scales.x!.min! > 86_400_000 ? dateTime(time).slice(5, 16) : clock(time);
  return {
    width: 0,
    height: HEIGHT,
    ms: 1,
    padding: [12, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, sync: { key: "charts" }, drag: { x: false, y: false }, points: { size: 6 } },
    hooks: { setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)] },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - 10_000), max] },
      y: { range: (_, min, max) => [Math.min(min, 0), Math.max(max * 1.1, 1)] },
    },
    axes: [
      {
        ...axis,
        size: 24,
        space: 84,
        grid: { show: false },
        values: (plot, times) => times.map((time) => label(plot, time)),
      },
      {
        ...axis,
        size: 56,
        space: 18,
        incrs: WHOLE_STEPS,
        grid: { stroke: variable("--line"), width: 1 },
        values: (_, values) => values.map(format),
      },
    ],
    series: [
      {},
      ...indexes.map((index): uPlot.Series => {
        const stroke = variable(seriesVariable(index));
        return {
          stroke,
          width: stacked ? 0 : 1.5,
          fill: stroke + (stacked ? "c0" : "14"),
          // A lone point has no line to show it.
          points: { show: (plot) => plot.data[0].length === 1, size: 5, fill: stroke },
        };
      }),
    ],
    bands: stacked ? indexes.slice(1).map((index) => ({ series: [index + 1, index] })) : [],
  };
}
