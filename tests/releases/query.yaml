# Every stateful operator, and every kind of state that an aggregate or a function keeps.
modules: {ref: reference.wasm}
sources:
  events:
    format: json
    schema: ts TIMESTAMP, k STRING, amount BIGINT
    options: {path: in, maxFilesPerTrigger: 1}
steps:
  - {name: timed, withWatermark: {column: ts, delay: 20 seconds}}
  - name: windows
    sql: |
      SELECT window.start, k, count(*) AS n, sum(amount) AS total, try_sum(amount) AS tried, avg(amount) AS mean,
        sum(CAST(amount AS DECIMAL(9, 2))) AS exact, min(amount) AS least, max(k) AS greatest,
        max_by(ts, amount) AS peak, first(amount) AS opening, last(amount) AS closing, bool_or(amount > 50) AS large,
        bit_xor(amount) AS bits, collect_list(amount) AS amounts, array_sort(collect_set(amount % 5)) AS kinds,
        mode(amount % 2) AS parity, median(amount) AS middle, percentile_approx(amount, 0.9) AS high,
        approx_count_distinct(amount) AS uniques, stddev(amount) AS spread, corr(amount, amount % 7) AS kinship
      FROM timed GROUP BY window(ts, '60 seconds', '30 seconds'), k
  - name: sessions
    sql: SELECT k, session_window.start, count(*) AS n FROM timed GROUP BY k, session_window(ts, '9 seconds')
  - {name: firsts, from: events, dropDuplicates: [amount]}
  - {name: recent, from: timed, dropDuplicatesWithinWatermark: [k]}
  - name: pairs
    sql: |
      SELECT l.amount AS l, r.amount AS r FROM timed l FULL JOIN timed r
      ON l.k = r.k AND r.ts > l.ts AND r.ts < l.ts + INTERVAL 6 SECONDS
  - {name: few, sql: SELECT amount FROM events LIMIT 75}
  - name: items
    sql: SELECT k, amount, amount AS seq, amount AS delta, CAST(amount % 3 AS STRING) AS item FROM events
  - {name: totals, from: items, transformWithState: {function: ref.running_total, key: [k], outputMode: append}}
  - {name: lists, from: items, transformWithState: {function: ref.last_three, key: [k], outputMode: append}}
  - {name: maps, from: items, transformWithState: {function: ref.item_counts, key: [k], outputMode: append}}
  - name: timers
    from: timed
    transformWithState:
      {function: ref.idle_sessions, key: [k], timeMode: eventTime, outputMode: append, params: {gap_ms: 5000}}
sinks:
  windows: {from: windows, format: json, options: {path: out/windows}}
  sessions: {from: sessions, format: json, options: {path: out/sessions}}
  firsts: {from: firsts, format: json, options: {path: out/firsts}}
  recent: {from: recent, format: json, options: {path: out/recent}}
  pairs: {from: pairs, format: json, options: {path: out/pairs}}
  few: {from: few, format: json, options: {path: out/few}}
  totals: {from: totals, format: json, options: {path: out/totals}}
  lists: {from: lists, format: json, options: {path: out/lists}}
  maps: {from: maps, format: json, options: {path: out/maps}}
  timers: {from: timers, format: json, options: {path: out/timers}}
trigger: availableNow
checkpointLocation: checkpoint
parallelism: 2
