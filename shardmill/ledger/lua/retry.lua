-- Lets a halted or held batch run again at once. It takes the new spec only if no attempt can have written any of it.
local batch = keys.batch .. args.batch
local state = redis.call('HMGET', batch, 'status', 'verdict')
if state[1] ~= 'halted' and state[1] ~= 'waiting' then return end
if (state[1] == 'halted' or not state[2]) and redis.call('HEXISTS', keys.specs, args.spec) == 1 then
  redis.call('HDEL', batch, 'verdict', 'results', 'done', 'written_to')
  redis.call('HSET', batch, 'spec', args.spec)
end
redis.call('HSET', batch, 'status', 'waiting', 'due', 0, 'holds', 0, 'kind', '', 'problem', '')
