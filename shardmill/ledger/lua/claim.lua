-- Leases a batch to a task. Returns nothing if it is closed, not yet due, or leased to another task.
local batch = keys.batch .. args.batch
local state = redis.call('HMGET', batch, 'status', 'due', 'holder', 'lane', 'since')
local repeated = state[1] == 'running' and state[3] == args.holder
if not repeated and (state[1] ~= 'waiting' and state[1] ~= 'running' or is_running(state[5], state[2])) then return end
redis.call('HSET', batch, 'status', 'running', 'holder', args.holder, 'since', now, 'due', now + args.milliseconds)
redis.call('HDEL', batch, 'slow_target')
if state[1] == 'running' and not repeated then redis.call('HINCRBY', batch, 'deaths', 1) end
redis.call('HINCRBY', batch, 'attempts', 1)
local claimed = redis.call('HMGET', batch, 'plan', 'payload', 'spec', 'attempts', 'deaths', 'verdict', 'results',
  'done')
-- A lane without a producer, such as an interrupted backfill, has not seen the later changes to the job's targets.
claimed[9] = not is_owned(state[4]) and redis.call('HGET', keys.host, 'spec')
  or redis.call('HGET', keys.lane .. state[4], 'spec')
-- While someone watches, one live batch in half a second is sampled.
claimed[10] = state[4] == 'live' and redis.call('PUBSUB', 'NUMSUB', keys.tap)[2] > 0
  and redis.call('SET', keys.tap, '', 'NX', 'PX', 500) and 1
claimed[11] = redis.call('HGET', keys.meta, 'id') or ''
return claimed
