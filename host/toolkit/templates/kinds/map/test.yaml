tests:
  - name: sorts payments by size, and refuses a negative one
    function: classify
    params: {large: 50}
    steps:
      - rows:
          - {card: a, amount: 49.5}
          - {card: b, amount: -1}
          - {card: c, amount: 50}
        output:
          - {card: a, amount: 49.5, size: small}
          - {card: c, amount: 50, size: large}
        errors: [the amount is negative]
