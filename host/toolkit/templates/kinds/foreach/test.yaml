tests:
  - name: prints each message when it has no URL
    function: notify
    steps:
      - rows: [{card: a, amount: 12.5}]
        logs: [a paid 12.50]
