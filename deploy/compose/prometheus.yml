global:
  scrape_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: didsend
    static_configs:
      - targets: ["gateway:9464"]
