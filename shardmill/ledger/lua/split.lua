-- Replaces a batch by smaller ones that have its pieces between them. Does nothing once an attempt has agreed, because
-- that attempt may have written part of the batch. Any other attempt then finds the batch closed, and writes nothing.
-- From ARGV[3] on come the plan and the payload of each of `args.parts`.
local batch = keys.batch .. args.batch
local state = redis.call('HMGET', batch, 'spec', 'verdict', 'lane', 'plan')
if state[1] ~= args.spec or state[2] then return end
redis.call('DEL', batch)
redis.call('SREM', keys.open, args.batch)
for place, id in ipairs(args.parts) do
  open_batch(id, state[3], state[1], ARGV[1 + 2 * place], ARGV[2 + 2 * place])
end
-- A producer that has just polled may still ask for the plan. Without it, it would take the pieces for delivered.
redis.call('HSET', batch, 'plan', state[4])
redis.call('EXPIRE', batch, 600)
redis.call('PUBLISH', keys.wake, '')
