tests:
  - name: prints one message for all the rows when it has no URL
    function: report
    steps:
      - rows: [{amount: 12.5}, {amount: 30}]
        logs: [2 payments came to 42.50]
