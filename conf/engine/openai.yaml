module: judge_ray.engines.openai
served: true
args:
  # Saved with the run, so that `apply` asks the audited endpoint or none.
  base_url: ${oc.env:OPENAI_BASE_URL,"https://api.openai.com/v1"}
  concurrency: 16
