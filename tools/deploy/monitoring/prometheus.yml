# For docker-compose.yml. Scrape each instance by its own address, never through the balancer.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: weirmq
    basic_auth:
      username: admin
      password_file: /run/weirmq-password
    static_configs:
      - targets: ["weirmq-1:8161", "weirmq-2:8161", "weirmq-3:8161"]
