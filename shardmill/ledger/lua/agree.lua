-- Stores all that two attempts at a batch could see differently: which records timed out or crashed a worker, what the
-- pieces that were read by reference held (ARGV[3]), and perhaps a payload with copies of those (ARGV[4]).
-- An attempt calls this before its first visible write. The first proposal is kept and returned to every later attempt,
-- so that all of them deliver the same events. Returns nothing if the batch is closed or has been given other rules;
-- the attempt must then write nothing. Returns 1 if this proposal is the first.
local batch = keys.batch .. args.batch
if redis.call('HGET', batch, 'spec') ~= args.spec then return end
if redis.call('HSETNX', batch, 'verdict', args.verdict) == 1 then
  redis.call('HSET', batch, 'results', ARGV[3])
  if #ARGV[4] > 0 then redis.call('HSET', batch, 'payload', ARGV[4], 'spooled', #ARGV[4]) end
  return 1
end
return redis.call('HMGET', batch, 'verdict', 'results')
