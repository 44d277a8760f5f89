import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.advisory.ConsumerEvent;
import org.apache.activemq.advisory.ConsumerEventSource;
import org.apache.activemq.advisory.DestinationEvent;
import org.apache.activemq.advisory.ProducerEvent;
import org.apache.activemq.advisory.ProducerEventSource;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.DataStructure;
import org.apache.activemq.command.RemoveInfo;

/** Advisories carry the commands that the client's own helpers expect. */
final class Advisories extends Cases {
  private static DataStructure nextSubject(MessageConsumer advisories) throws JMSException {
    return ((ActiveMQMessage) receive(advisories)).getDataStructure();
  }

  public void consumersComeAndGo() throws Exception {
    BlockingQueue<ConsumerEvent> events = new LinkedBlockingQueue<>();
    MessageConsumer consumer = session("").createConsumer(queue(), "size > 3");
    ConsumerEventSource source = new ConsumerEventSource(connect(""), queue());
    source.setConsumerListener(events::add);
    source.start();
    ConsumerEvent started = await(events);
    equal(((ActiveMQMessageConsumer) consumer).getConsumerId(), started.getConsumerId());
    equal(1, started.getConsumerCount());
    consumer.close();
    ConsumerEvent stopped = await(events);
    equal(started.getConsumerId(), stopped.getConsumerId());
    equal(false, stopped.isStarted());
    equal(0, stopped.getConsumerCount());
  }

  public void producersComeAndGo() throws Exception {
    BlockingQueue<ProducerEvent> events = new LinkedBlockingQueue<>();
    ProducerEventSource source = new ProducerEventSource(connect(""), queue());
    source.setProducerListener(events::add);
    source.start();
    Session session = session("");
    MessageProducer producer = session.createProducer(queue());
    ProducerEvent started = await(events);
    Message sent = session.createMessage();
    producer.send(sent);
    equal(sent.getJMSMessageID(), started.getProducerId() + ":1");
    equal(1, started.getProducerCount());
    session.close();
    equal(false, await(events).isStarted());
  }

  public void connectionsComeAndGoWithoutTheirPassword() throws Exception {
    MessageConsumer advisories = session("").createConsumer(AdvisorySupport.getConnectionAdvisoryTopic());
    ActiveMQConnection guest = connect("jms.userName=guest&jms.password=open+sesame&jms.clientID=" + name);
    DataStructure subject;
    do {
      subject = nextSubject(advisories);
    } while (!(subject instanceof ConnectionInfo candidate && name.equals(candidate.getClientId())));
    ConnectionInfo info = (ConnectionInfo) subject;
    equal(guest.getConnectionInfo().getConnectionId(), info.getConnectionId());
    equal(false, "open sesame".equals(info.getPassword()));
    guest.close();
    do {
      subject = nextSubject(advisories);
    } while (!(subject instanceof RemoveInfo removed && removed.getObjectId().equals(info.getConnectionId())));
  }

  public void consumedMessageIsEnclosed() throws Exception {
    Session session = session("");
    MessageConsumer advisories = session.createConsumer(AdvisorySupport.getMessageConsumedAdvisoryTopic(queue("watched")));
    send(session, queue("watched"), "eaten");
    Message eaten = receive(session.createConsumer(queue("watched")), "eaten");
    Message enclosed = (Message) nextSubject(advisories);
    equal(eaten.getJMSMessageID(), enclosed.getJMSMessageID());
    equal("eaten", textOf(enclosed));
  }

  public void destinationsComeAndGo() throws Exception {
    BlockingQueue<DestinationEvent> events = new LinkedBlockingQueue<>();
    ActiveMQConnection connection = connect("");
    connection.getDestinationSource().setDestinationListener(event -> {
      if (event.getDestination().equals(queue())) {
        events.add(event);
      }
    });
    fill(queue(), "first use");
    equal(true, await(events).isAddOperation());
    connection.destroyDestination(queue());
    equal(true, await(events).isRemoveOperation());
  }

  public void replyReachesATemporaryQueueOfAnotherConnection() throws Exception {
    Session server = session("");
    MessageConsumer requests = server.createConsumer(queue());
    Session client = session("");
    Message request = client.createMessage();
    request.setJMSReplyTo(client.createTemporaryQueue());
    client.createProducer(queue()).send(request);
    send(server, receive(requests).getJMSReplyTo(), "answer");
    receive(client.createConsumer(request.getJMSReplyTo()), "answer");
  }
}
