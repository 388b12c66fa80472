-- Extends a task's lease, if it still has it.
local batch = keys.batch .. args.batch
local state = redis.call('HMGET', batch, 'status', 'holder')
if state[1] == 'running' and state[2] == args.holder then
  redis.call('HSET', batch, 'since', now, 'due', now + args.milliseconds, 'slow_target', args.slow_target)
end
