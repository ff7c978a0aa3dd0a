tests:
  - name: finds the domain, if there is one
    function: domain_of
    steps:
      - rows: [[shop@example.com], [unknown], [null]]
        output: [example.com, null, null]
