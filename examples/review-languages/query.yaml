name: review-languages
modules:
  text: module.wasm
sources:
  reviews:
    format: json
    schema: stars INT, review STRING
    options: {path: data}
steps:
  - name: by_language
    sql: >
      SELECT coalesce(text.language(review), 'unknown') AS language, count(*) AS reviews, avg(stars) AS stars
      FROM reviews GROUP BY 1
sink:
  format: console
  outputMode: complete
  options: {jsonLines: true}
trigger: availableNow
