global:
  scrape_interval: 15s
  scrape_timeout: 10s
  evaluation_interval: 15s
  # Where a browser reaches oml, for the links in alerts. Leave it out if that is the scraped address.
  external_labels: {oml_address: "localhost:9464"}

rule_files:
  - rules.yml
  - alerts.yml

scrape_configs:
  # One job for each consumer group, with a name that starts with "oml". List every instance,
  # standbys included: the rules add up a job's instances to judge the group.
  - job_name: oml
    static_configs:
      - targets: ["oml:9464"]
