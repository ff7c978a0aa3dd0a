tests:
  - name: names what it knows, and leaves the rest NULL
    function: parse
    steps:
      - rows: [["Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"], [""], [null]]
        output: [{browser: Firefox, system: Linux, device: desktop}, {}, null]
