# For `promtool test rules`. Each series has one sample a minute.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'baton_readers{state="active"}', values: 1x20}
      - {series: 'baton_reader_leased{instance="a"}', values: 1x20}
      - {series: 'baton_reader_leased{instance="b"}', values: 0x20}
      - {series: 'baton_job_state{job_name="healthy", state="failed"}', values: 0x20}
      - {series: 'baton_job_state{job_name="healthy", state="starting"}', values: 1 1 0x18}
      - {series: 'baton_job_lag_seconds{job_name="healthy"}', values: 0x20}
      - {series: 'baton_job_retained_bytes{job_name="healthy"}', values: 1000000x20}
      - {series: 'baton_job_tables{job_name="healthy", state="copying"}', values: 1x20}
      - {series: 'baton_job_state{job_name="broken", state="failed"}', values: 1x20}
      - {series: 'baton_job_state{job_name="flapping", state="starting"}', values: 1x5 0x5 1x8}
      - {series: 'baton_job_state{job_name="flapping", state="retrying"}', values: 0x5 1x5 0x8}
      - {series: 'baton_job_state{job_name="slow", state="paused"}', values: 0x20}
      - {series: 'baton_job_lag_seconds{job_name="slow"}', values: 0+60x20}
      - {series: 'baton_job_state{job_name="slow", state="streaming"}', values: 1x20}
      - {series: 'baton_job_lag_bytes{job_name="slow"}', values: 2000000000x20}
      - {series: 'baton_job_lag_bytes{job_name="paused"}', values: 2000000000x20}
      - {series: 'baton_job_tables{job_name="slow", state="problem"}', values: 2x20}
      - {series: 'baton_job_state{job_name="paused", state="paused"}', values: 1x20}
      - {series: 'baton_job_lag_seconds{job_name="paused"}', values: 0+60x20}
      - {series: 'baton_job_retained_bytes{job_name="paused"}', values: 0+2000000000x20}
    promql_expr_test:
      - expr: count by (alertname, job_name, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="BatonJobFailed", job_name="broken"}', value: 1}
          - {labels: '{alertname="BatonJobNotRunning", job_name="flapping"}', value: 1}
          - {labels: '{alertname="BatonLagHigh", job_name="slow"}', value: 1}
          - {labels: '{alertname="BatonBacklogHigh", job_name="slow"}', value: 1}
          - {labels: '{alertname="BatonTableNotReplicated", job_name="slow"}', value: 1}
          - {labels: '{alertname="BatonRetainedLogHigh", job_name="paused"}', value: 1}
          - {labels: '{alertname="BatonReaderWithoutLease", instance="b"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BatonCoordinatorAbsent"}', value: 1}
