tests:
  - name: gives a row for each word
    function: words
    steps:
      - rows: [{note: "coffee  and cake"}, {note: null}]
        output: [{word: coffee}, {word: and}, {word: cake}]
