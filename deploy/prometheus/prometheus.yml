global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: starfeed
    # One target for each container, so that `--scale worker=3` is scraped whole.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 15s
