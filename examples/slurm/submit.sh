#!/bin/bash
# Submits the Makefile's steps as Slurm jobs, and prints the last job's ID. It takes the Makefile's variables:
#   submit.sh BACKGROUND=... ENROLL=... TEST=... TRIALS=... OUT=...
# Only missing or stale steps are submitted, so after a failure run it again. Make plans once, here: a task runs the
# commands that it was given, and checks no other file.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")"
make=(make --no-print-directory "$@")
settings=$("${make[@]}" settings)
read -r pass_count output_directory max_jobs <<<"$settings"
mkdir -p "$output_directory/logs"

job_id_file=$output_directory/logs/job-ids
if [[ -s $job_id_file ]]; then
  queued_ids=$(squeue --noheader --format %F)
  if grep -qFxf "$job_id_file" <<<"$queued_ids"; then
    echo "Error: jobs for $output_directory are still queued. Wait, or run: scancel \$(cat $job_id_file)" >&2
    exit 1
  fi
fi

"${make[@]}" --silent stamps
"${make[@]}" --question all && exit
plan_directory=$(mktemp -d "$output_directory/logs/plan-XXXXXX")
"${make[@]}" --dry-run --silent all >"$plan_directory/all"

# get_slurm_limit NAME DEFAULT prints a number from the controller's configuration.
get_slurm_limit() {
  if [[ $slurm_config =~ $1\ *=\ *([0-9]+) ]]; then echo "${BASH_REMATCH[1]}"; else echo "$2"; fi
}

# Array indices must be below MaxArraySize, and every pending task counts towards MaxJobCount, which all users share.
# A step with more shards than max_tasks gives each task several.
slurm_config=$(scontrol show config)
: "${max_jobs:=$(($(get_slurm_limit MaxJobCount 10000) / 2))}"
array_step_count=$((pass_count + 5))
single_step_count=$((pass_count + 5))
max_tasks=$(((max_jobs - single_step_count) / array_step_count))
for limit in $(($(get_slurm_limit MaxArraySize 1001) - 1)) "$(get_slurm_limit max_array_tasks "$max_tasks")"; do
  max_tasks=$((limit < max_tasks ? limit : max_tasks))
done

# submit_step NAME TARGET_REGEX [JOB_ID...] submits the planned commands whose target matches, to run once the given
# jobs have succeeded. It prints the new job's ID, or nothing if all of the targets are up to date.
submit_step() {
  local name=$1 command_file=$plan_directory/$1 task_count options=()
  LC_ALL=C grep -E -- " -o .*/$2\$" "$plan_directory/all" >"$command_file" || return 0
  shift 2
  task_count=$(wc -l <"$command_file")
  task_count=$((task_count < max_tasks ? task_count : max_tasks))
  (($# == 0)) || options+=(--dependency "afterok$(printf ':%s' "$@")" --kill-on-invalid-dep=yes)
  # Outputs are atomic and repeatable, so a preempted task may start again from its first command.
  sbatch --parsable --job-name "$name" --array "1-$task_count" --requeue "${options[@]}" \
    --open-mode append --output "$output_directory/logs/%x-%a.log" <<SCRIPT | cut -d';' -f1 | tee -a "$job_id_file"
#!/bin/bash
commands=\$(sed -n "\${SLURM_ARRAY_TASK_ID}~${task_count}p" $(printf %q "$command_file")) || exit
exec bash -evo pipefail -c "\$commands"
SCRIPT
}

# If Slurm refuses a job, withdraw those before it.
: >"$job_id_file"
trap '(($? == 0)) || xargs --no-run-if-empty scancel <"$job_id_file"' EXIT

background=$(submit_step background 'background-[0-9]+\.h5')
ubm=$(submit_step ubm0 'ubm0\.h5' $background)
enroll=$(submit_step enroll 'enroll-[0-9]+\.h5')
enroll=$(submit_step merge-enroll 'enroll\.h5' $enroll)
test=$(submit_step test 'test-[0-9]+\.h5')
test=$(submit_step merge-test 'test\.h5' $test)
for pass in $(seq "$pass_count"); do
  statistics=$(submit_step "statistics$pass" "statistics$pass-[0-9]+\.h5" $ubm)
  ubm=$(submit_step "ubm$pass" "ubm$pass\.h5" $statistics)
done
speakers=$(submit_step speakers 'speakers-[0-9]+\.h5' $ubm $enroll)
speakers=$(submit_step merge-speakers 'speakers\.h5' $speakers)
scores=$(submit_step scores 'scores-[0-9]+\.tsv' $speakers $test)
submit_step det 'det\.json' $scores
