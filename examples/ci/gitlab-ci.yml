# Add to .gitlab-ci.yml, and set these CI/CD variables:
#   TERMBENCH_SOURCE (git+URL@REVISION, or a path in this repository), MODEL, OPENAI_BASE_URL,
#   and OPENAI_API_KEY, masked, unless the server needs none.
# Run a pipeline with FRESH=1 to ignore the baseline. On the default branch, that accepts a drop or new limits.
termbench:
  image: python:3.12
  services:
    - docker:dind # Needs a privileged runner.
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ""
  timeout: 2h
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - pip install "$TERMBENCH_SOURCE"
  script:
    # Having no baseline is fine. Failing to fetch one is not, or an outage would let a regression through.
    - |
      set -- --bench-fail-under=60
      if [ -z "$FRESH" ]; then
        url="$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/raw/bench/summary.json"
        status=$(curl --silent --show-error --location --output baseline.json --write-out '%{http_code}' \
          "$url?job=termbench&job_token=$CI_JOB_TOKEN")
        case $status in
          200) set -- "$@" --bench-baseline=baseline.json ;;
          404) echo "$CI_DEFAULT_BRANCH has no baseline yet, so only the floor applies." ;;
          *) echo "Cannot fetch the baseline: HTTP $status"; exit 1 ;;
        esac
      fi
      pytest -m cli40 --model "$MODEL" -n 4 --bench-attempts=3 --bench-max-time=100m --bench-dir=bench \
        --junitxml=junit.xml "$@"
  artifacts:
    when: always
    paths: [bench/]
    reports:
      junit: junit.xml
