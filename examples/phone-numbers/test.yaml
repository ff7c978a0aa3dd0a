tests:
  - name: reads national and international forms, and refuses the rest
    function: normalise
    steps:
      - rows:
          - {phone: "020 7946 0123", country: GB}
          - {phone: "+61 491 570 156"}
          - {phone: "020 7946 0123"}
          - {phone: "555-01", country: US}
        output:
          - {number: "+442079460123", region: GB, is_mobile: false}
          - {number: "+61491570156", region: AU, is_mobile: true}
        errors: [NumberParseException, is not a number that can be called]
