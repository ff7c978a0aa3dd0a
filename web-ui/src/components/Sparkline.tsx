const WIDTH = 80;
const HEIGHT = 24;

export function Sparkline({ label, values, colour }: { label: string; values: number[]; colour: string }) {
  const top = Math.max(...values, Number.MIN_VALUE);
  const line = values
    .map(
      (value, index) =>
        `${(index / Math.max(values.length - 1, 1)) * WIDTH},${HEIGHT - 1 - (value / top) * (HEIGHT - 3)}`,
    )
    .join(" ");
  return (
    <svg
      className="sparkline"
      width={WIDTH}
      height={HEIGHT}
      style={{ color: colour }}
      role="img"
      aria-label={label}
    >
      {values.length > 1 && (
        <>
          <polygon points={`0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}`} fill="currentColor" opacity={0.13} />
          <polyline
            points={line}
            fill="none"
            stroke="currentColor"
            strokeWidth={1.5}
            strokeLinejoin="round"
          />
        </>
      )}
    </svg>
  );
}
