# What every SDK must do. A summary is [rows, listed, mapped, timers, last].
tests:
  - name: a row that throws, is NULL or does not fit fails alone
    function: obey
    steps:
      - rows: [[a], [throw], [huge], [null], ["żółw 🐢"], [""]]
        output: [[[a], -1.25], [["żółw 🐢"], -1.25], [[""], -1.25]]
        errors: [boom, "`amount` is DECIMAL", "`value` is NULL"]

  - name: an error says where it was thrown
    function: obey
    steps:
      - rows: [[throw]]
        errors: [behaviour.]

  - name: printing and logging reach the log
    function: obey
    steps:
      - rows: [[speak]]
        logs: [INFO printed é, WARN warned]

  - name: params and the batch are known
    function: obey
    params: {word: "a \"b\", {c}: \\ \n\u0001 é"}
    steps:
      - rows: [[word]]
        output: [[["a \"b\", {c}: \\ \n\u0001 é"], -1.25]]
      - rows: [[where]]
        clock: +5 seconds
        output: [[[test, "1", "5000"], -1.25]]

  - name: pages that a row has flushed go with its failure
    function: fan_out
    steps:
      - rows: [[-12000], [0]]
        output: []
        errors: [changed my mind]

  - name: a sink may decline a partition
    function: relay
    params: {url: skip}
    input: value STRING
    steps:
      - rows: [[a]]
        logs: [opened, closed cleanly]

  - name: a key reads its own writes, and no other key's
    function: ledger
    key: id INT, tags ARRAY<STRING>
    timeMode: eventTime
    steps:
      - rows:
          - [1, [x], fill, 3]
          - [1, [x], take, 1]
          - [1, [x], timer, 5000]
          - [1, [y], take, 1]
          - [null, null, set, 7]
        output: [[3, 3, 4, 1, 2], [1, 0, 0, 0, -1], [1, 0, 0, 0, 7]]
        state:
          entries: [[1, [x], 0], [1, [x], 1], [1, [x], 2]]
          doubles: [[1, [x], 0, 0], [1, [x], 2, 4]]
        timers: [[1, [x], "1970-01-01T00:00:05Z"]]
      - rows: [[1, [x], clear, null], [1, [x], fill, 2], [null, null, wait, null]]
        output: [[2, 1, 2, 0, null], [1, 0, 0, 0, 7]]
        state:
          last: [[1, [y], -1], [null, null, 7]]
        timers: []

  - name: a key that fails leaves nothing behind
    function: ledger
    key: id INT
    timeMode: eventTime
    steps:
      - rows: [[1, set, 1], [2, set, 2]]
      - rows: [[1, set, 9], [1, fill, 5000], [1, take, 0], [1, timer, 9], [1, fail, null], [2, fill, 1]]
        output: [[1, 0, 0, 0, 2]]
        errors: [told to fail]
        state: {last: [[1, 1], [2, 2]], entries: [[2, 0]], doubles: [[2, 0, 0]]}
        timers: []

  - name: a long list and map are read in pages
    function: ledger
    key: id INT
    steps:
      - rows: [[1, fill, 20000]]
        output: [[1, 199990000, 399980000, 0, null]]

  - name: timers fire and state expires on the clock
    function: ledger
    params: {ttl_ms: 1000}
    key: id INT
    timeMode: processingTime
    steps:
      - rows: [[1, timer, 300], [1, timer, 200], [1, timer, 9000]]
      - clock: +500 ms
        output: [[0, 0, 0, 1, 200], [0, 0, 0, 1, 300]]
      - clock: +999 ms
        state: {last: [[1, 300]]}
      - clock: +1 ms
        rows: [[1, wait, null]]
        output: [[1, 0, 0, 1, null]]
