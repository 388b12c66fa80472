-- Returns a period's shards and their figures as two texts, which is many times faster than a long reply.
local names = redis.call('HKEYS', args.key)
if #names > 0 then return {cjson.encode(names), table.concat(redis.call('HVALS', args.key), '],[')} end
