tests:
  - name: reports a card's total once it has been quiet for ten minutes
    function: spending
    key: card STRING
    timeMode: eventTime
    steps:
      - rows: [{card: a, ts: "2026-03-01T12:00:00Z", amount: 12.5}]
        output: []
        timers: [{card: a, expiry: "2026-03-01T12:10:00Z"}]
      - rows: [{card: a, ts: "2026-03-01T12:05:00Z", amount: 30}]
        watermark: "2026-03-01T12:10:00Z"
        output: []
        state:
          spree: [{card: a, total: 42.5, latest: "2026-03-01T12:05:00Z"}]
      - watermark: +5 minutes
        output: [{card: a, total: 42.5}]
        state: {spree: []}
        timers: []
